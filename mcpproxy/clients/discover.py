"""Finding the clients on a machine, and what each of them sees."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from mcpproxy.clients import permissions
from mcpproxy.clients.document import Document, dig
from mcpproxy.clients.locations import PROJECT_FILES, Machine, servers_key, user_files
from mcpproxy.clients.scopes import ClientView, Scope, texts
from mcpproxy.core.errors import ConfigError
from mcpproxy.core.types import Json


def discover(machine: Machine, clients: Iterable[str]) -> tuple[list[ClientView], list[str]]:
    """Every view, each parent before its projects, and what could not be read.

    A client with any unreadable file is left out whole, since that file may hold a rule.
    """
    views, problems = [], []
    for client in clients:
        try:
            views += list(_claude_code(machine) if client == "claude-code" else _views(client, machine))
        except ConfigError as error:
            problems.append(error.message)
    return views, problems


def _views(client: str, machine: Machine) -> Iterator[ClientView]:
    keys = (servers_key(client),)
    files = {os.path.realpath(path): path for path in reversed(user_files(client, machine)) if os.path.lexists(path)}
    parent, settings = None, []
    for path in reversed(files.values()):
        document = Document(path)
        scope = Scope(client, path, keys, document.table(keys))
        view = ClientView((scope,), permissions.reader(client, machine, [document.data], None))
        if parent is None:
            parent, settings = view, [document.data]
        yield view
    if client not in PROJECT_FILES:
        return
    path = machine.cwd / PROJECT_FILES[client]
    if os.path.lexists(path) and os.path.realpath(path) not in files:
        document = Document(path)
        scope = Scope(client, path, keys, document.table(keys), machine.cwd, shared=True)
        limits = permissions.reader(client, machine, [*settings, document.data], machine.cwd)
        yield ClientView((*(parent.scopes if parent else ()), scope), limits, parent)


def _claude_code(machine: Machine) -> Iterator[ClientView]:
    (path,) = user_files("claude-code", machine)
    if not os.path.lexists(path):
        return
    document = Document(path)
    managed = machine.claude_managed_folder / "managed-settings.json"
    common = [Document(file).data for file in (managed, machine.claude_folder / "settings.json")]
    user = Scope("claude-code", path, ("mcpServers",), document.table(["mcpServers"]))
    parent = ClientView((user,), partial(permissions.claude_code, common))
    yield parent
    for key in _projects(document, machine.cwd):
        project, keys = Path(key), ("projects", key, "mcpServers")
        if not os.path.isdir(project):  # noqa: PTH112 - no error for a forbidden folder
            continue
        committed, private = (Document(project / ".claude" / n).data for n in ("settings.json", "settings.local.json"))
        own = [*common, private, document.table(keys[:2])]
        file = project / ".mcp.json"
        shared = Scope("claude-code", file, ("mcpServers",), Document(file).table(["mcpServers"]), project, shared=True)
        local = Scope("claude-code", path, keys, document.table(keys), project)
        limits = partial(permissions.claude_code, [*own, committed])
        yield ClientView((user, shared, local), limits, parent, partial(_unapproved, own, committed))


def _projects(document: Document, here: Path) -> list[str]:
    """Those that Claude Code has opened, and this folder if it has servers or rules that will apply once it does."""
    known = list(document.table(["projects"]))
    files = (".mcp.json", ".claude/settings.json", ".claude/settings.local.json")
    if any(os.path.lexists(here / name) for name in files) and os.path.realpath(here) not in map(
        os.path.realpath, known
    ):
        known.append(here.as_posix())
    return known


def _unapproved(own: list[Json], committed: Json, scope: Scope, name: str) -> str:
    """A project's own files can turn its servers down, and only the person's can approve them."""
    if not scope.shared:
        return ""
    if any(name in texts(dig(settings, "disabledMcpjsonServers")) for settings in (*own, committed)):
        return "it was turned down in Claude Code"
    if any(s.get("enableAllProjectMcpServers") is True or name in texts(s.get("enabledMcpjsonServers")) for s in own):
        return ""
    return "it has not been approved in Claude Code"
