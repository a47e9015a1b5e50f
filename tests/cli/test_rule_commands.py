"""Editing rules and profiles from the terminal."""

import json

import pytest

from mcpproxy.stores.config.load import load_config
from tests.support.helpers import tool

TOOLS = [
    tool("read", readOnlyHint=True),
    tool("write", readOnlyHint=False),
    tool("plain"),
    tool("peek", readOnlyHint=True),
]


@pytest.fixture
def mock(home, run):
    home.mock("other")
    mock = home.mock("app", TOOLS)
    home.paths.config.write_text("# my comment\n" + home.paths.config.read_text())
    run("index")
    return mock


def offered(run, *flags):
    return [entry["name"] for entry in json.loads(run("tools", "app", "--json", *flags))["tools"]]


def test_rules_are_added_listed_and_removed(home, run, mock):
    assert "offers 3 of 4 tools" in run("rules", "deny", "app", "app__peek")
    assert "2 with approval" in run("rules", "confirm", "app", "@writes")
    assert "Did you mean 'write'" in run("rules", "deny", "app", "wirte")
    assert [(r["rule"], r["pattern"], r["matches"]) for r in json.loads(run("rules", "--json"))["rules"]] == [
        ("deny", "peek", ["peek"]),
        ("deny", "wirte", []),
        ("confirm", "@writes", ["write", "plain"]),
    ]
    run("rules", "remove", "deny", "app", "peek", "wirte")
    assert len(offered(run)) == 4
    assert home.paths.config.read_text().startswith("# my comment")


def test_removing_the_last_allowed_pattern_does_not_allow_everything(run, mock):
    run("rules", "allow", "app", "read")
    assert offered(run) == ["app__read"]
    assert "allows nothing" in run("rules", "remove", "allow", "app", "read")
    assert offered(run) == [] and "(nothing)" in run("rules")
    run("rules", "remove", "allow", "app", "--all")
    assert len(offered(run)) == 4


def test_a_read_only_profile_runs_no_write_whatever_it_allows(run, mock):
    run("rules", "deny", "app", "peek")
    run("profile", "create", "review", "app", "--read-only")
    run("rules", "allow", "--profile", "review", "app__*")
    assert offered(run, "--profile", "review") == ["app__read"]
    for name in ("app__write", "app__plain", "app__peek", "other__echo"):
        assert "There is no tool" in run("call", name, "--profile", "review", status=1)
    assert not mock.calls


def test_profiles_gain_and_lose_apps(home, run, mock):
    run("profile", "create", "work")
    assert "work: all" in run("profile", "add", "work", "app")
    assert "work: other" in run("profile", "remove", "work", "app")
    assert "work: none" in run("profile", "remove", "work", "other")
    run("profile", "add", "work", "app")
    assert [(p["servers"], p["tool_count"]) for p in json.loads(run("profile", "--json"))["profiles"]] == [(["app"], 4)]
    run("profile", "delete", "work")
    assert not load_config(home.paths.config).profiles


def test_a_mistake_is_explained_and_changes_nothing(home, run, mock):
    run("profile", "create", "work")
    before = home.paths.config.read_bytes()
    for words, status, advice in [
        ("rules deny ap x", 1, "Did you mean 'app'"),
        ("rules deny app", 2, "at least one pattern"),
        ("rules deny app @write", 1, "@destructive and @writes"),
        ("rules deny --profile wrk x", 1, "Did you mean 'work'"),
        ("rules deny --profile work app write", 2, "app__PATTERN"),
        ("rules remove deny app x", 1, "has no deny rule"),
        ("profile create work", 1, "already"),
        ("profile create a.b", 1, "cannot name a profile"),
        ("profile create new nope", 1, "no server 'nope'"),
    ]:
        assert advice in run(*words.split(), status=status)
    assert home.paths.config.read_bytes() == before
