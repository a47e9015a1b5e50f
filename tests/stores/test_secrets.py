"""The keyring: real where the desktop matters, fake for its limits and failures."""

import json
import sys

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mcpproxy.core.errors import ConfigError, KeyringUnavailable
from mcpproxy.stores.secrets import Secrets
from tests.support.client import body, until
from tests.support.helpers import error, files_holding, in_terminal
from tests.support.keyrings import FileBackend

VALUE = "correct horse battery"


def test_a_real_keyring_is_found_without_the_bus_variable_and_says_when_it_is_locked(home, gnome):
    del home.env["DBUS_SESSION_BUS_ADDRESS"], home.env["PYTHON_KEYRING_BACKEND"]
    shown = in_terminal(home, "secret", "set", "app/KEY", prompt="Value of app/KEY", typed=VALUE)
    assert VALUE not in shown
    assert gnome.get("app/KEY") == VALUE

    home.mock("app", ["env"], settings={"env": {"KEY": "${keyring:app/KEY}"}, "mask_secrets": False})
    seen = json.loads(home.run("call", "app__env").stdout)
    assert seen["KEY"] == VALUE
    assert "DBUS_SESSION_BUS_ADDRESS" not in seen

    gnome.lock()
    assert "keyring is locked" in home.run("call", "app__env", status=1).stderr
    assert not files_holding(home.folder, VALUE)


def test_long_values_fit_a_capped_keyring_and_leave_no_pieces(home, ring):
    secrets = Secrets(home.paths)
    for value in ("a" * 6000, "🔑é" * 2000, "b" * 1000):
        secrets.set("big", value)
        assert secrets.get("big") == value
    assert ring.entries() == {"mcpproxy-py:big": "b" * 1000}
    secrets.set("big", "a" * 6000)
    assert secrets.delete("big") and not secrets.delete("big")
    assert ring.entries() == {} and secrets.names() == []


def test_any_text_reads_back_exactly(home, ring):
    secrets = Secrets(home.paths)

    @settings(max_examples=25, suppress_health_check=list(HealthCheck))
    @given(st.sampled_from(["x", "mcpproxy-pieces:1:ab:2"]), st.text('a\n"é🔑', max_size=4), st.integers(0, 1400))
    def check(start, piece, times):
        secrets.set("any", start + piece * times)
        assert secrets.get("any") == start + piece * times

    check()
    secrets.delete("any")
    assert ring.entries() == {}


def test_a_failed_write_keeps_the_old_value(home, ring, monkeypatch):
    secrets = Secrets(home.paths)
    secrets.set("big", "a" * 3000)
    before, store = ring.entries(), FileBackend.set_password

    def fail_at_the_third_piece(self, service, name, value):
        if name.endswith("#2"):
            raise OSError("the keyring is full")
        store(self, service, name, value)

    monkeypatch.setattr(FileBackend, "set_password", fail_at_the_third_piece)
    with pytest.raises(KeyringUnavailable, match="the keyring is full"):
        secrets.set("big", "b" * 6000)
    assert ring.entries() == before


def test_a_silent_keyring_costs_only_the_apps_that_need_it(home, ring):
    home.env["MCPPROXY_KEYRING_TIMEOUT"] = "0.5"
    ring.behave("hang")
    keyed = home.mock("keyed", settings={"env": {"KEY": "${keyring:KEY}"}})
    home.mock("plain")
    proxy = home.serve()
    assert "did not answer in 0.5 seconds" in body(proxy.use("keyed__echo"))["message"]
    assert body(proxy.use("plain__echo"))["server"] == "plain"
    assert not proxy.apps()["keyed"]["connected"]
    assert not keyed.pids
    proxy.close()
    assert proxy.process.returncode == 0


@pytest.mark.parametrize("backend", ["keyring.backends.fail.Keyring", "keyring.backends.null.Keyring"])
def test_a_backend_that_keeps_nothing_is_refused(home, run, backend):
    home.env["PYTHON_KEYRING_BACKEND"] = backend
    assert "${VARIABLE}" in run("secret", "set", "KEY", input=VALUE, status=1)
    assert not files_holding(home.root, VALUE)


def test_a_plain_text_backend_is_refused(home, ring, monkeypatch):
    monkeypatch.setattr(FileBackend, "__module__", "keyrings.alt.file")
    with pytest.raises(KeyringUnavailable, match="does not keep secrets safe"):
        Secrets(home.paths).set("KEY", VALUE)
    assert ring.entries() == {}


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a keyring")
def test_a_machine_with_no_keyring_is_told_the_headless_route(home):
    del home.env["PYTHON_KEYRING_BACKEND"]
    home.env["XDG_RUNTIME_DIR"] = str(home.user)
    message = home.run("secret", "set", "KEY", input=VALUE, status=1).stderr
    assert "No keyring was found" in message and "gnome-keyring-daemon --unlock" in message


def test_a_server_gets_only_its_own_secrets_and_listing_opens_no_keyring(home, ring, run):
    for name in ("one", "two"):
        home.mock(name, ["env"], settings={"env": {"KEY": f"${{keyring:{name}}}"}, "mask_secrets": False})
        ring.set(name, f"the secret of {name}")
    run("index")
    run("secret", "delete", "two")
    uses = ring.uses()
    proxy = home.serve()
    assert {name: app["connected"] for name, app in proxy.apps().items()} == {"one": True, "two": False}
    assert ring.uses() == uses

    assert error(proxy.use("two__env")) == "needs_authorization"
    run("secret", "set", "two", input="the secret of two\r\n")
    assert proxy.apps()["two"]["connected"]
    assert body(proxy.use("two__env"))["KEY"] == "the secret of two"
    assert "secret of two" not in str(proxy.use("one__env"))


def test_a_secret_that_another_program_stored_is_used_and_an_absent_one_is_reported(home, ring, run):
    for name in ("there", "absent"):
        home.mock(name, settings={"env": {"KEY": f"${{keyring:{name}}}"}})
    ring.set("there", VALUE)
    apps = json.loads(run("apps", "--json"))["apps"]
    assert [(app["status"], app["tool_count"]) for app in apps] == [("idle", 1), ("needs_authorization", 0)]
    assert [entry["stored"] for entry in json.loads(run("secret", "list", "--json"))["secrets"]] == [False, True]


def test_the_commands_list_names_and_explain_mistakes(home, ring, run):
    home.mock("app", settings={"env": {"KEY": "${keyring:app/KEY}"}})
    assert "Did you mean 'app/KEY'" in run("secret", "set", "app/KYE", input=VALUE.encode("utf-16"))
    assert ring.get("app/KYE") == VALUE
    assert json.loads(run("secret", "list", "--json"))["secrets"] == [
        {"name": "app/KEY", "stored": None, "apps": ["app"]},
        {"name": "app/KYE", "stored": True, "apps": []},
    ]
    for words in (["KEY", VALUE], [f"KEY={VALUE}"]):
        assert VALUE not in run("secret", "set", *words, status=2)
    assert "is empty" in run("secret", "set", "KEY", input="\n", status=1)
    assert "cannot name a secret" in run("secret", "set", "a b", input=VALUE, status=1)
    assert "There is no secret" in run("secret", "delete", "app/KEY", status=1)


def test_no_config_can_name_the_key_of_the_tokens(home, ring):
    secrets = Secrets(home.paths)
    assert secrets.token_key() == Secrets(home.paths).token_key()
    with pytest.raises(ConfigError):
        secrets.get(next(iter(ring.entries())).removeprefix("mcpproxy-py:"))


@pytest.mark.parametrize(
    "value", ["postgres://me:correct-horse-battery@localhost/db", '{"Authorization": "Bearer correct-horse-battery"}']
)
def test_the_secret_inside_a_stored_value_is_masked_in_results(home, run, ring, value):
    ring.set("app/SETTING", value)
    home.mock("app", settings={"env": {"SETTING": "${keyring:app/SETTING}"}})
    assert "[secret app/SETTING] at localhost" in run(
        "call", "app__echo", '{"a": "correct-horse-battery at localhost"}'
    )


def test_a_failure_of_the_keyring_has_the_fields_of_its_error_code(home, ring):
    home.mock("app", settings={"env": {"KEY": "${keyring:app/KEY}"}})
    client = home.serve()
    until(lambda: client.apps()["app"]["status"] == "needs_authorization")
    ring.behave("locked")
    failure = body(client.use("app__echo"))
    assert (failure["error"], failure["stderr"]) == ("app_unavailable", "")
