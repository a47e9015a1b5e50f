"""One Keychain item with a copy of every secret, so that macOS asks once after a Python upgrade, not once a secret.

The Keychain trusts the program that stored an item, and asks the person before any other may read it. Each secret's
own item stays the truth: the copy is used only where that item would ask, and losing the copy loses nothing.
"""

from __future__ import annotations

import json
import os
import sys
from contextlib import suppress
from pathlib import Path

from mcpproxy.core.files import stamp
from mcpproxy.core.paths import APP_NAME
from mcpproxy.core.types import Json, digest
from mcpproxy.stores.secrets.backend import Entries

VERSION = 1
# No secret's name has a '#'.
ITEM = "#all-secrets"


def this_python() -> str:
    """Changes when the interpreter does, which is when the Keychain stops trusting us."""
    program = Path(os.path.realpath(sys.executable))
    return digest([str(program), stamp(program)])[:16]


def _copy(value: str | None, revision: str) -> list[str] | None:
    return None if value is None else [value, revision, this_python()]


class KeychainCopy:
    """Each copied value has the secret's revision, and the Python that may read the secret's own item unasked."""

    def __init__(self) -> None:
        self._copies: Json | None = None

    def stand_in(self, entries: Entries, name: str, revision: str) -> str | None:
        """The copy of a secret, if it is current and the secret's own item would ask."""
        match self._load(entries).get(name):
            case [str(value), copied_revision, python] if copied_revision == revision and python != this_python():
                return value
        return None

    def keep(self, entries: Entries, name: str, revision: str, value: str | None) -> None:
        """Note what this Python has just read or written. The caller holds the keyring's lock."""
        if self.is_current(entries, name, revision, value):
            return
        # Another process may have changed the item since it was read.
        self._copies = None
        self._copies = {
            key: item for key, item in (self._load(entries) | {name: _copy(value, revision)}).items() if item
        }
        with suppress(Exception):
            if self._copies:
                entries.set_password(APP_NAME, ITEM, json.dumps({"version": VERSION, "secrets": self._copies}))
            else:
                entries.delete_password(APP_NAME, ITEM)

    def is_current(self, entries: Entries, name: str, revision: str, value: str | None) -> bool:
        return self._load(entries).get(name) == _copy(value, revision)

    def _load(self, entries: Entries) -> Json:
        """Read once, since a person who clicks Allow, and not Always Allow, is asked at each read."""
        if self._copies is None:
            self._copies = {}
            with suppress(Exception):
                stored = json.loads(entries.get_password(APP_NAME, ITEM) or "")
                self._copies = dict(stored["secrets"]) if stored["version"] == VERSION else {}
        return self._copies
