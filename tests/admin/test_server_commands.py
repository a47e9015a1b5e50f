"""Templates that were pasted unfilled, commands that are cut short, and where a new server goes."""

import json

import pytest

from mcpproxy.admin import new_server, servers
from mcpproxy.stores.config.placeholders import placeholders_in
from mcpproxy.stores.secrets import Secrets
from tests.support.person import BROKEN, TOKEN


@pytest.mark.parametrize(
    "word",
    [
        *("YOUR_API_KEY", "your-api-key-here", "<token>", "<YOUR GITHUB PAT>", "{{api_key}}", "ghp_xxxxxxxxxxxx"),
        *("sk-...", "API_KEY_HERE", "REPLACE_ME", "/path/to/allowed/dir", r"C:\path\to\db", "/Users/username"),
    ],
)
def test_a_placeholder_is_recognised(word):
    assert placeholders_in(word) == [word] == placeholders_in(f"--flag={word}")


@pytest.mark.parametrize(
    "value",
    [TOKEN, "${YOUR_API_KEY}", "<b>bold</b>", "/home/yourself/x", "nowhere", "...", "a<b", "yourkit", "sk-1xxxx9"],
)
def test_a_real_value_is_no_placeholder(value):
    assert placeholders_in(value) == []


def test_a_placeholder_is_warned_of_and_never_becomes_a_secret(person):
    words = ["-e", f"TOKEN={TOKEN}", "--", "npx", "--api-key", "YOUR_API_KEY"]
    assert "YOUR_API_KEY looks like a template's" in person.run("add-server", "one", "--no-check", *words).output
    assert person.config.servers["one"].args == ("--api-key", "YOUR_API_KEY")
    assert list(person.ring.entries().values()) == [TOKEN]
    failed = person.run("add-server", "two", "--", BROKEN["command"], *BROKEN["args"], "<token>", status=1)
    assert "<token> looks like a template's" in failed.stderr


def test_what_fills_a_placeholder_is_taken_literally():
    table = {"command": "x", "args": ["--key=<a>", "<ab>"], "env": {"A": "<ab>"}}
    assert new_server.placeholders({**table, "args": ["--key=<aa>"]}) == ["<aa>", "<ab>"]
    filled = new_server.fill_in(table, {"<a>": "<ab>", "<ab>": r"\1${X}"})
    assert filled == {"command": "x", "args": ["--key=<ab>", r"\1$${X}"], "env": {"A": r"\1$${X}"}}


def test_the_workspace_folder_is_warned_of_only_where_it_holds_the_home_folder(person, monkeypatch):
    snippet = json.dumps({"command": "npx", "args": ["fs", "${workspaceFolder}"]})
    assert not person.run("add-server", "one", "--no-check", "--from-json", snippet).stderr
    monkeypatch.chdir(person.home.user)
    assert "whole home folder" in person.run("add-server", "two", "--no-check", "--from-json", snippet).stderr


def test_an_interrupted_add_leaves_the_secret_of_a_namesake_that_was_added_meanwhile(person, monkeypatch):
    table = {"command": "x", "env": {"KEY": "${keyring:gh/KEY}", "MINE": "${keyring:gh/MINE}"}}

    def hang(paths, server, added):
        servers.add(paths, "gh", {**table, "env": {"KEY": "${keyring:gh/KEY}"}}, {"gh/KEY": "second"}, check=False)
        raise KeyboardInterrupt

    monkeypatch.setattr(servers, "_start", hang)
    with pytest.raises(KeyboardInterrupt):
        servers.add(person.paths, "gh", table, {"gh/KEY": "first", "gh/MINE": "only mine"})
    assert list(person.ring.entries().values()) == ["second"]


def test_an_add_keeps_its_secret_when_a_failing_namesake_takes_it_back_meanwhile(person, monkeypatch):
    monkeypatch.setattr(servers, "_start", lambda paths, server, added: Secrets(paths).delete("gh/KEY"))
    servers.add(person.paths, "gh", {"command": "x", "env": {"KEY": "${keyring:gh/KEY}"}}, {"gh/KEY": "value"})
    assert person.ring.get("gh/KEY") == "value"


def test_an_interrupted_removal_can_be_repeated_and_leaves_a_namesake_no_grant(person, monkeypatch):
    person.run("add-server", "gh", "--no-check", "-e", f"TOKEN={TOKEN}", "--", "x")
    person.run("rules", "auto-approve", "--all-servers", "gh__*", "ghost__*")

    def interrupt(self, name):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Secrets, "delete", interrupt)
        servers.remove(person.paths, "gh")
    person.run("remove-server", "gh")
    assert not person.config.servers and person.ring.entries() == {}
    assert person.config.gateway.auto_approve == ("ghost__*",)


def test_a_shared_server_joins_a_clients_profile_and_is_inherited_by_its_projects(person):
    made = {"client": "claude-code"}
    profiles = {"claude-code": {**made, "servers": []}, "claude-code-a": {**made, "extends": "claude-code"}}
    person.write(person.paths.config, {"version": 1, "profiles": profiles})
    person.run("add-server", "one", "--shared", "--no-check", "--", "x")
    person.run("add-server", "two", "--profile", "claude-code-a", "--no-check", "--", "x")
    assert person.config.servers["one"].shared and not person.config.servers["two"].shared
    assert [profile.servers for profile in person.config.profiles.values()] == [("one",), ("two",)]


def test_a_projects_server_is_offered_only_in_that_project(person):
    person.has("claude-code", {"notes": person.server("notes")})
    person.setup()
    for name in ("one", "two"):
        person.run("add-server", name, "--project", "--no-check", "--", "x")
    assert person.offered(person.local_entries(person.project)["mcpproxy"]) == ["notes", "one", "two"]
    assert person.offered(person.entries("claude-code")["mcpproxy"]) == ["notes"]


def test_a_pasted_rule_of_unknown_shape_is_named_and_left_out(person):
    snippet = json.dumps({"command": "x", "tools": [{"name": "a"}]})
    assert "The setting tools of 'one'" in person.run("add-server", "one", "--no-check", "--from-json", snippet).stderr
    assert person.config.servers["one"].allow is None
