"""What the first release stored opens whole. Only commands and the protocol are used, so any format may change."""

import json

import pytest

from tests.support.client import body
from tests.support.helpers import error
from tests.support.home import Mock
from tests.upgrade.stored_home import CLIENT_FILES, NOTES_TOOLS, SECRET, issuer_at_its_port, unpack


@pytest.fixture
def issuer_state(home, ring):
    return unpack(home, ring)


def test_its_rules_secret_approval_pins_login_and_log_all_hold(home, issuer_state, run):
    notes = Mock(home.root / "mocks", "notes", {"tools": NOTES_TOOLS})
    ledger = Mock(home.root / "mocks", "ledger", {"tools": ["add_entry", "void_entry", "pay_out"]})

    def logged_calls():
        return [event["tool"] for event in json.loads(run("log", "--kind", "call", "--json"))["events"]]

    old_calls = ["work__whoami", "notes__erase_note", "ledger__add_entry", "work__whoami"]
    assert logged_calls() == old_calls
    assert json.loads(run("stats", "--json"))["searches"] == 1
    assert "notes/NOTES_API_KEY" in run("secret", "list")
    assert [entry["tool"] for entry in json.loads(run("approvals", "--json"))["always"]] == ["notes__erase_note"]
    assert [change["tool"] for change in json.loads(run("changes", "--json"))["changes"]] == ["ledger__pay_out"]

    with issuer_at_its_port() as issuer, home.serve() as proxy:
        vars(issuer).update(issuer_state)
        assert body(proxy.use("notes__env"))["NOTES_API_KEY"] == "[secret notes/NOTES_API_KEY]"
        assert body(proxy.use("notes__erase_note"))["tool"] == "erase_note"
        assert error(proxy.use("notes__erase_all")) == "needs_approval"
        assert body(proxy.use("ledger__add_entry"))["tool"] == "add_entry"
        assert proxy.use("ledger__void_entry")["isError"]
        assert proxy.use("ledger__pay_out")["isError"]
        assert not proxy.use("work__whoami").get("isError")
        assert issuer.calls == ["whoami"]
        assert "authorization_code" not in issuer.grants
    assert [call["name"] for call in notes.calls + ledger.calls] == ["env", "erase_note", "add_entry"]
    assert logged_calls()[:5] == [*old_calls, "notes__env"]


def test_undo_restores_the_clients_bytes(home, ring, issuer_state, run):
    assert SECRET.encode() not in (home.user / ".cursor/mcp.json").read_bytes()
    run("setup", "--undo", "--yes")
    assert {name: (home.user / name).read_bytes() for name in CLIENT_FILES} == CLIENT_FILES
    config = home.paths.config.read_text(encoding="utf-8")
    assert "# Kept for the quarterly report.\n[servers.ledger]" in config
    assert "clock" not in config
    assert "[profiles" not in config
    assert not [name for name in ring.entries() if "setup-undo" in name]
