"""Windows' credential store and the macOS Keychain. Off their systems, their behaviour is injected."""

import os
import sys
from types import SimpleNamespace

import pytest
from keyring.backends.Windows import DecodingCredential, WinVaultKeyring

from mcpproxy.core.paths import APP_NAME
from mcpproxy.stores.secrets import Secrets, backend, keychain_copy, pieces
from tests.support.keyrings import credential_targets


@pytest.fixture
def vault(monkeypatch):
    """The library's own backend, on Windows' store under a service of the test's own, or on a table like it."""
    service = f"mcpproxy-test-{os.urandom(4).hex()}"
    monkeypatch.setattr(pieces, "APP_NAME", service)
    if sys.platform == "win32":
        from win32ctypes.pywin32 import win32cred

        def values():
            # Windows takes an empty store for an error.
            win32cred.CredWrite({"Type": 1, "TargetName": "mcpproxy-test", "CredentialBlob": "x", "Persist": 1}, 0)
            targets = credential_targets()
            win32cred.CredDelete("mcpproxy-test", 1)
            return [DecodingCredential(win32cred.CredRead(target, 1)).value for target in targets if service in target]
    else:
        table = {}

        def write(self, target, name, value):
            table[target.lower()] = DecodingCredential(UserName=name, CredentialBlob=value.encode("utf-16"))

        def values():
            return [entry.value for entry in table.values()]

        monkeypatch.setattr(WinVaultKeyring, "_read_credential", lambda self, target: table.get(target.lower()))
        monkeypatch.setattr(WinVaultKeyring, "_delete_password", lambda self, target: table.pop(target.lower()))
        monkeypatch.setattr(WinVaultKeyring, "_set_password", write)
    monkeypatch.setattr(backend, "_choose", WinVaultKeyring)
    return SimpleNamespace(service=service, library=WinVaultKeyring(), values=values)


def test_on_windows_names_that_differ_by_case_stay_apart_and_an_old_value_is_gone(home, vault):
    # As the first release stored them: `p/token` was changed once, and its first value lingers.
    for name, value in (("other", "kept"), ("p/token", "first"), ("p/token", "second")):
        vault.library.set_password(vault.service, name, value)
    secrets = Secrets(home.paths)
    assert [secrets.get(name) for name in ("other", "p/token", "p/TOKEN")] == ["kept", "second", None]
    for name, value in (("p/TOKEN", "upper"), ("p/token", "third"), ("p/TOKEN", "é" * 3000), ("p/TOKEN", "UPPER")):
        secrets.set(name, value)
    assert [secrets.get(name) for name in ("p/token", "p/TOKEN")] == ["third", "UPPER"]
    assert sorted(vault.values()) == ["UPPER", "kept", "third"]
    assert vault.library.get_password(vault.service, "p/token") == "third"
    assert secrets.delete("p/token") and secrets.get("p/TOKEN") == "UPPER"
    assert secrets.delete("p/TOKEN") and secrets.delete("other") and vault.values() == []


class Keychain:
    """Asks the person whenever a program reads an item that another has stored."""

    def __init__(self):
        self.items, self.python, self.prompts = {}, "3.12", 0

    def get_password(self, service, name):
        value, owner = self.items.get(name, (None, self.python))
        self.prompts += owner != self.python
        return value

    def set_password(self, service, name, value):
        self.items[name] = value, self.python

    def delete_password(self, service, name):
        del self.items[name]


@pytest.fixture
def keychain(monkeypatch):
    keychain = Keychain()
    monkeypatch.setattr(backend, "_choose", lambda: keychain)
    monkeypatch.setattr(backend, "describe", lambda chosen: "macOS.Keyring")
    monkeypatch.setattr(keychain_copy, "this_python", lambda: keychain.python)
    return keychain


def test_after_a_python_upgrade_the_keychain_asks_once(home, keychain):
    keychain.set_password(APP_NAME, "from/release", "old")
    before = Secrets(home.paths)
    before.set("a/KEY", "one"), before.set("b/KEY", "two" * 2000), before.set("gone", "lingers"), before.delete("gone")
    key = before.token_key()
    assert before.get("from/release") == "old" and before.token_key() == key and "lingers" not in str(keychain.items)
    keychain.python = "3.13"
    after = Secrets(home.paths)
    assert [after.get(name) for name in ("a/KEY", "b/KEY", "from/release")] == ["one", "two" * 2000, "old"]
    assert (after.token_key(), after.get("gone"), keychain.prompts) == (key, None, 1)
    Secrets(home.paths).set("a/KEY", "rotated")
    assert after.get("a/KEY") == "rotated" and "'one'" not in str(keychain.items)


def test_the_keychains_own_item_wins_over_a_copy_and_a_damaged_copy_costs_nothing(home, keychain):
    Secrets(home.paths).set("a/KEY", "one")
    keychain.set_password(APP_NAME, "a/KEY", "edited in Keychain Access")
    assert Secrets(home.paths).get("a/KEY") == "edited in Keychain Access"
    keychain.items[keychain_copy.ITEM], keychain.python = ("[", "3.12"), "3.13"
    assert Secrets(home.paths).get("a/KEY") == "edited in Keychain Access"


def test_the_keychains_dialog_gets_time_for_a_password(monkeypatch):
    monkeypatch.setattr(backend, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.delenv(backend.TIMEOUT_VARIABLE, raising=False)
    assert backend._timeout() >= 60


@pytest.mark.parametrize("repeat", ["write", "remove"])
def test_a_write_that_is_killed_at_any_step_keeps_a_whole_value_and_its_repeat_leaves_no_piece(repeat):
    old, new = "o" * 3000, "n" * 3000

    class Dying(Keychain):
        left = 1000

        def set_password(self, *entry):
            self.step()
            super().set_password(*entry)

        def delete_password(self, *entry):
            self.step()
            super().delete_password(*entry)

        def step(self):
            self.left -= 1
            if self.left < 0:
                raise SystemExit

    for steps in range(9):
        ring = Dying()
        pieces.write(ring, "key", old)
        ring.left = steps
        with pytest.raises(SystemExit):
            pieces.write(ring, "key", new)
        ring.left = 1000
        assert pieces.read(ring, "key") in (old, new)
        pieces.write(ring, "key", "short") if repeat == "write" else pieces.remove(ring, "key")
        assert list(ring.items) == (["key"] if repeat == "write" else [])
