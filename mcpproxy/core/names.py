"""The names of servers and tools, and their forms that every client accepts."""

from __future__ import annotations

import hashlib
import re
import unicodedata
from collections.abc import Iterable

OWN_NAME = "mcpproxy"
MAX_SERVER_NAME = 48
# Clients allow 64 characters for their own `mcp__mcpproxy__` prefix and our name together.
MAX_LISTED_NAME = 49
SERVER_NAME_RULE = f"up to {MAX_SERVER_NAME} letters, digits, '-' and single inner '_', and not '{OWN_NAME}'"
_SERVER_NAME = re.compile(r"[A-Za-z0-9-]+(_[A-Za-z0-9-]+)*")
_NOT_LISTABLE = re.compile(r"[^A-Za-z0-9_-]")


def is_server_name(name: str) -> bool:
    return len(name) <= MAX_SERVER_NAME and name != OWN_NAME and _SERVER_NAME.fullmatch(name) is not None


def server_name_from(text: str) -> str:
    """A valid server name that resembles `text`."""
    if is_server_name(text):
        return text
    plain = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    name = "-".join(re.findall(r"[A-Za-z0-9]+", plain))[:MAX_SERVER_NAME].rstrip("-")
    return name if is_server_name(name) else f"app-{_short_hash(text)}"


def listed_name(full_name: str) -> str:
    """The name under which a tool or prompt is listed: its full name, or a valid prefix and a hash."""
    if len(full_name) <= MAX_LISTED_NAME and not _NOT_LISTABLE.search(full_name):
        return full_name
    return f"{_NOT_LISTABLE.sub('_', full_name)[: MAX_LISTED_NAME - 9]}-{_short_hash(full_name)}"


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence with a leading space that names the nearest known word, or nothing."""
    import difflib

    by_lower = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(word.lower()[:200], by_lower, n=1)
    return f" Did you mean '{by_lower[nearest[0]]}'?" if nearest else ""


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]
