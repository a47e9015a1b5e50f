"""What a client called each server before it moved. Claude Code's hook reads this at each call, so imports are few."""

from __future__ import annotations

from pathlib import Path

from mcpproxy.core.files import StateFile

JOURNAL_FILE = "setup.json"


def client_names(data: Path, client: str) -> dict[str, list[str]]:
    """By the server's name in the proxy. `data` is the proxy's data folder."""
    names: dict[str, list[str]] = {}
    for change in StateFile(data / JOURNAL_FILE).read().get("changes", []):
        for name, server in change["servers"].items() if change["client"] == client else ():
            names.setdefault(server, []).append(name)
    return names
