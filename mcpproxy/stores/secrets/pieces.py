"""One value as keyring entries. A value too long for Windows is stored in pieces behind a small header."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from typing import TYPE_CHECKING

from mcpproxy.core.errors import KeyringUnavailable
from mcpproxy.core.paths import APP_NAME

if TYPE_CHECKING:
    from keyring.backend import KeyringBackend

# Windows takes 2,560 bytes of UTF-16, in which a character has up to four.
MAX_ENTRY_BYTES = 2560
_MARK = "mcpproxy-pieces:"
_HEADER = re.compile(_MARK + r"1:([0-9a-f]+):(\d{1,4})")


def read(backend: KeyringBackend, name: str) -> str | None:
    # A second look, in case another process replaced the value between the header and its pieces.
    for _ in range(2):
        entry = backend.get_password(APP_NAME, name)
        if entry is None or not entry.startswith(_MARK):
            return entry
        pieces = [backend.get_password(APP_NAME, piece) for piece in _piece_names(name, entry)]
        if pieces and None not in pieces:
            return "".join(piece or "" for piece in pieces)
    raise KeyringUnavailable(f"The secret {name} is incomplete in the keyring. Run: mcpproxy secret set {name}")


def write(backend: KeyringBackend, name: str, value: str) -> None:
    """The header goes in last and the old pieces go after it, so a failure leaves the old value whole."""
    old = backend.get_password(APP_NAME, name)
    entry, pieces = value, []
    if len(value.encode("utf-16-le")) > MAX_ENTRY_BYTES or value.startswith(_MARK):
        step = MAX_ENTRY_BYTES // (2 if value.isascii() else 4)
        pieces = [value[start : start + step] for start in range(0, len(value), step)]
        entry = f"{_MARK}1:{os.urandom(4).hex()}:{len(pieces)}"
    try:
        for piece_name, piece in zip(_piece_names(name, entry), pieces, strict=True):
            backend.set_password(APP_NAME, piece_name, piece)
        backend.set_password(APP_NAME, name, entry)
    except Exception:
        with suppress(Exception):
            _remove_pieces(backend, name, entry)
        raise
    _remove_pieces(backend, name, old)


def remove(backend: KeyringBackend, name: str) -> bool:
    entry = backend.get_password(APP_NAME, name)
    if entry is not None:
        _remove_pieces(backend, name, entry)
        backend.delete_password(APP_NAME, name)
    return entry is not None


def _piece_names(name: str, entry: str | None) -> list[str]:
    header = _HEADER.fullmatch(entry or "")
    return [f"{name}#{header[1]}#{number}" for number in range(int(header[2]))] if header else []


def _remove_pieces(backend: KeyringBackend, name: str, entry: str | None) -> None:
    for piece in _piece_names(name, entry):
        if backend.get_password(APP_NAME, piece) is not None:
            backend.delete_password(APP_NAME, piece)
