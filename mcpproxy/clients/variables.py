"""Turning a client's `${…}` into the proxy's. Variables stay references, so no value of one is written to disk."""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from mcpproxy.clients.scopes import Unmovable
from mcpproxy.stores.config.expand import escape

# Clients that expand nothing themselves.
LITERAL_CLIENTS = ("claude-desktop", "codex", "zed")
# Clients that expand a plain ${NAME}, and leave it as it is when it is unset. The editors know only ${env:NAME}.
PLAIN_CLIENTS = ("claude-code", "gemini")
_BRACED = r"\$\{(?P<inner>[^{}]*)\}|\$\{"
_VARIABLE = re.compile(r"(?:env:)?([A-Za-z_][\w()]*)(:-.*)?")


@dataclass(frozen=True)
class Dialect:
    """How one client spells variables."""

    client: str | None
    """None for a pasted snippet, in which the person may also name a keyring entry."""
    home: Path
    project: Path | None = None
    windows: bool = os.name == "nt"

    def convert(self, text: str, for_shell: Collection[str] = ()) -> str:
        """`for_shell` names the variables that the entry sets, for the server to expand, and holds "*" for a shell."""
        pattern = _BRACED
        if self.client == "gemini":
            pattern += r"|\$(?P<bare>[A-Za-z_]\w*)" + (r"|%(?P<percent>[A-Za-z_]\w*)%" if self.windows else "")
        return re.sub(pattern, lambda match: self._reference(match, for_shell), text)

    def _reference(self, match: re.Match[str], for_shell: Collection[str]) -> str:
        if match.lastgroup in ("bare", "percent"):
            return f"${{{match[match.lastgroup]}}}"
        inner = match["inner"] or ""
        if inner in ("workspaceFolder", "workspaceRoot", "workspaceFolderBasename"):
            if self.project is None:
                raise Unmovable(f"it uses {match[0]}, which only the editor knows")
            return escape(self.project.name if inner.endswith("Basename") else str(self.project))
        if inner == "userHome":
            return escape(str(self.home))
        if inner in ("pathSeparator", "/"):
            return os.sep
        if inner.startswith(("input:", "command:", "config:", "file:", "workspaceFolder:", "user_config.")):
            raise Unmovable(f"it uses {match[0]}, whose value only the client has")
        if inner.startswith("keyring:") and self.client is None:
            return match[0]
        variable = _VARIABLE.fullmatch(inner)
        if variable is None:
            return escape(match[0])
        if self.client in (None, *LITERAL_CLIENTS) and ("*" in for_shell or variable[1] in for_shell):
            return escape(match[0])
        if inner in for_shell and not (self.client in PLAIN_CLIENTS and inner in os.environ):
            return escape(match[0])
        return match[0]
