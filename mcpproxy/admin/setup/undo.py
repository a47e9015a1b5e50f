"""Putting servers back: first each client's file, and only then is anything taken out of the proxy."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from mcpproxy.admin.servers import forget
from mcpproxy.admin.setup.journal import Change, Journal, Removed, fingerprint
from mcpproxy.clients.discover import discover
from mcpproxy.clients.document import editing
from mcpproxy.clients.locations import Machine
from mcpproxy.clients.proxy_entry import recognize
from mcpproxy.clients.scopes import CLIENTS
from mcpproxy.core.errors import ProxyError
from mcpproxy.core.paths import Paths
from mcpproxy.stores.config.edit import edit_config
from mcpproxy.stores.secrets import Secrets


@dataclass
class Undone:
    """What an undo put back, and what it could not."""

    restored: list[Change] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


class Undo:
    """Reverses the changes in the journal."""

    def __init__(self, paths: Paths, machine: Machine, clients: Collection[str]) -> None:
        self._paths, self._machine, self._clients = paths, machine, clients
        self._secrets = Secrets(paths)
        self._journal = Journal(paths, self._secrets)

    def pending(self) -> list[Change]:
        return [change for change in self._journal.changes() if change.client in self._clients]

    def has_leftovers(self) -> bool:
        """Whether an interrupted run left profiles that no file refers to yet."""
        return any(client in self._clients for client in self._journal.made("profiles").values())

    def run(self) -> Undone:
        undone = Undone()
        failed: set[str] = set()
        with self._journal.exclusive():
            for change in reversed(self.pending()):
                if change.client in failed:
                    continue
                try:
                    self._restore(change, undone)
                    self._journal.drop(change)
                except ProxyError as error:
                    undone.problems.append(error.message)
                    failed.add(change.client)
            try:
                self._tidy(set(self._clients) - failed, undone)
            except ProxyError as error:
                undone.problems.append(f"The proxy's own copies were not removed. {error.message}")
        return undone

    def _restore(self, change: Change, undone: Undone) -> None:
        with editing(Path(change.path)) as document:
            section, entries = document.section(change.keys), document.table(change.keys)
            never_written = not change.written and change.servers and change.servers.keys() <= entries.keys()
            if section.fingerprint == change.before or never_written:
                return
            removed = self._journal.removed(change)
            sources, stale = self._with_present_secrets(removed)
            if section.fingerprint == change.after and sources == removed.sources:
                section.reverse(removed.splices)
            else:
                added = entries.get(change.added or "")
                gone = change.added if added == {} or recognize(added, self._machine.env) else None
                if gone:
                    section.remove(gone)
                for name in sources if change.path.endswith(".toml") else reversed(sources):
                    if name == gone or name not in entries:
                        section.restore(sources[name])
                    elif name in change.servers:
                        undone.notes.append(f"{change.path} has '{name}' again, and that entry was kept.")
                        # The old one now exists only in the proxy's config.
                        self._journal.forget("servers", [change.servers[name]])
            for name in stale:
                undone.notes.append(f"{change.path} has the old value of {name} again. The new one is in the keyring.")
                self._journal.forget("servers", [name.partition("/")[0]])
            document.verify(section, change.keys, {*sources, change.added or ""})
            document.save(section)
        undone.restored.append(change)

    def _with_present_secrets(self, removed: Removed) -> tuple[dict[str, str], list[str]]:
        """A key that was replaced in the keyring since goes back as it is now, if it needs no escaping.

        Also returns the names of those that could not, whose only copy is the keyring's.
        """
        sources, stale = dict(removed.sources), []
        for name, old in removed.secrets.items():
            new = self._secrets.get(name)
            if not new or new == old:
                continue
            before = sources
            if re.fullmatch(r"[\w.~+/=:@?&%!#*-]+", new):
                quoted = re.compile(rf"(?<=[\"' =]){re.escape(old)}(?=[\"'&])")
                sources = {
                    key: quoted.sub(new, text) if len(quoted.findall(text)) == 1 else text
                    for key, text in sources.items()
                }
            if sources == before:
                stale.append(name)
        return sources, stale

    def _tidy(self, clients: set[str], undone: Undone) -> None:
        """Remove the profiles and servers that setup made, unless something uses them or the person changed them."""
        made_servers = self._journal.made("servers")
        profiles = [name for name, client in self._journal.made("profiles").items() if client in clients]
        if not profiles and not made_servers:
            return
        views, _ = discover(self._machine, CLIENTS)
        entries = (recognize(raw, self._machine.env) for v in views for s in v.own_scopes for raw in s.entries.values())
        in_use = {entry.profile for entry in entries if entry}
        with edit_config(self._paths.config) as editor:
            config = editor.config
            leaving = [profile for name, profile in config.profiles.items() if name in profiles and name not in in_use]
            for profile in leaving:
                editor.remove("profiles", profile.name)
            used = {name for p in config.profiles.values() if p not in leaving for name in p.servers or ()}
            used |= {name for change in self._journal.changes() for name in change.servers.values()}
            unused = [server for name, server in config.servers.items() if name not in used]
            removed = [server for server in unused if made_servers.get(server.name) == fingerprint(server)]
            for server in removed:
                editor.remove_server(server.name)
        named = {name for profile in leaving for name in profile.servers or ()}
        if kept := [server.name for server in unused if server not in removed and server.name in named]:
            undone.notes.append(f"These were added or changed outside setup, and stay in the proxy: {', '.join(kept)}.")
        undone.notes += forget(self._paths, removed)
        self._journal.forget("servers", [name for name in made_servers if name not in used])
        self._journal.forget("profiles", profiles)
