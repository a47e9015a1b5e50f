"""Moving servers behind the proxy.

The order keeps every server reachable if the process is killed: secrets, then the config, and only then each
client's file, in one write that removes its entries and adds the proxy's.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from mcpproxy.admin import staged_secrets
from mcpproxy.admin.setup.imports import Item, assign, read_items
from mcpproxy.admin.setup.journal import Change, Journal, Removed, fingerprint
from mcpproxy.admin.setup.targets import Arranger, Target, present
from mcpproxy.clients.discover import discover
from mcpproxy.clients.document import Document, dig, editing
from mcpproxy.clients.locations import Machine
from mcpproxy.clients.scopes import Scope, unique
from mcpproxy.core.errors import ConfigError, KeyringUnavailable, MissingSecret, NeedsAuthorization, ProxyError
from mcpproxy.core.paths import Paths
from mcpproxy.core.types import Tool, compact
from mcpproxy.policy.rules import Rules
from mcpproxy.stores.catalogs import Catalog, CatalogStore
from mcpproxy.stores.config.edit import ConfigEditor, edit_config
from mcpproxy.stores.config.load import load_config
from mcpproxy.stores.config.model import ProfileConfig
from mcpproxy.stores.pins import Pins
from mcpproxy.stores.secrets import Secrets


@dataclass(frozen=True)
class Saving:
    """The size of the tool definitions that a client sends with each request."""

    title: str
    tools: int
    bytes_before: int
    bytes_after: int


class Setup:
    """Making one plans, and changes nothing. `run` carries the plan out."""

    def __init__(self, paths: Paths, machine: Machine, clients: Iterable[str], project: bool = False) -> None:
        self.paths, self.machine = paths, machine
        self._secrets = Secrets(paths)
        self._journal = Journal(paths, self._secrets)
        self._config = load_config(paths.config)
        self.views, self.problems = discover(machine, clients)
        self.imports = assign(read_items(self.views, machine, project), self._config, self._secrets)
        self._arranger = Arranger(self.views, self.imports, self._config, machine, project)
        self.targets = self._arranger.arrange({})
        self._tools: dict[str, list[Tool]] = {}

    def unrestricted(self) -> list[str]:
        """The clients whose own entry for the proxy has no list of servers, and so will offer the new ones too."""
        changed = [target.view for target in self.targets]
        entries = [(view, present(view, self.machine)) for view in self.views if view not in changed]
        unlimited = {None, *(name for name, profile in self._config.profiles.items() if profile.servers is None)}
        return [v.title for v, e in entries if e and e.scope in v.own_scopes and e.known.profile in unlimited]

    def unconnected(self) -> list[str]:
        """The clients that have no entry for the proxy in any of their files."""
        connected = {view.target.client for view in self.views if present(view, self.machine)}
        return [client for client in unique(view.target.client for view in self.views) if client not in connected]

    def run(self, confirm_destructive: bool = False, progress: Callable[[int, int], None] | None = None) -> None:
        with self._journal.exclusive():
            self._journal.changes()
            staged = staged_secrets.Staged(self._secrets)
            saved: Sequence[str] = ()
            try:
                self._check(staged, progress or (lambda done, total: None))
                self.targets = self._arranger.arrange(self._tools)
                saved = self._save_config(confirm_destructive)
            finally:
                staged.roll_back(keep=[secret for name in saved for secret in self.imports.new[name].secrets])
            for name in self.imports.new:
                if name not in saved:
                    CatalogStore(self.paths).forget(name)
                elif name in self._tools:
                    Pins(self.paths).pin(name, self._tools[name])
            self._edit_clients()

    def savings(self) -> list[Saving]:
        from mcpproxy.admin.terminal import listing_bytes

        config, store = load_config(self.paths.config), CatalogStore(self.paths)
        savings = []
        for target in sorted(self.targets, key=lambda target: self.views.index(target.view)):
            rules = Rules(config, target.profile.name)
            catalogs = [catalog for server in rules.servers.values() if (catalog := store.load(server))]
            tools = [tool.definition for catalog in catalogs for tool in catalog.tools if rules.allows(tool)]
            after = listing_bytes(config, target.profile.name)
            savings.append(Saving(target.view.title, len(tools), len(compact(tools).encode()), after))
        return savings

    def _check(self, staged: staged_secrets.Staged, progress: Callable[[int, int], None]) -> None:
        for name in self._new_names():
            try:
                for secret, value in self.imports.new[name].secrets.items():
                    staged.set(secret, value)
            except KeyringUnavailable as error:
                self.imports.refuse(name, f"its secret could not be stored. {error.message}".removesuffix("."))
        servers = [self.imports.servers[name] for name in unique(item.server for item in self.imports.moving)]
        servers = [server for server in servers if server.enabled]
        if not servers:
            return
        from mcpproxy.admin.terminal import check_servers

        done: list[str] = []

        def on_done(name: str) -> None:
            done.append(name)
            progress(len(done), len(servers))

        progress(0, len(servers))
        for name, outcome in check_servers(self.paths, servers, on_done).items():
            if isinstance(outcome, Catalog):
                self._tools[name] = outcome.tools
            else:
                self.imports.refuse(name, _failure(outcome))

    def _new_names(self) -> list[str]:
        return [name for name in self.imports.new if any(item.server == name for item in self.imports.moving)]

    def _save_config(self, confirm_destructive: bool) -> list[str]:
        if not self.targets:
            return []
        names = self._new_names()
        profiles = [target.profile for target in self.targets]
        with edit_config(self.paths.config) as editor:
            if editor.config != self._config:
                raise ConfigError(f"{self.paths.config} changed while setup ran. Nothing was moved: run it again.")
            self._journal.note("servers", {name: fingerprint(self.imports.servers[name]) for name in names})
            self._journal.note(
                "profiles", {p.name: str(p.client) for p in profiles if p.name not in self._config.profiles}
            )
            for name in names:
                editor.add("servers", name, self.imports.new[name].table)
            for profile in profiles:
                confirm = unique(profile.confirm, ["@destructive"] if confirm_destructive else [])
                _write_profile(editor, dataclasses.replace(profile, confirm=confirm))
        return names

    def _edit_clients(self) -> None:
        """After one failure a client's later edits are skipped, since they count on the earlier ones."""
        failed: set[str] = set()
        for target in list(self.targets):
            client = target.view.target.client
            # The file that gets the proxy's entry goes first.
            for scope in reversed(target.view.own_scopes):
                items = [item for item in target.items if item.scope is scope]
                if client not in failed:
                    try:
                        self._edit(scope, items, target if scope is target.view.target and target.entry else None)
                        continue
                    except ProxyError as error:
                        self.problems.append(error.message)
                        failed.add(client)
                for item in items:
                    item.stays = "the client's file could not be changed"
            if client in failed:
                self.targets.remove(target)

    def _edit(self, scope: Scope, items: Sequence[Item], target: Target | None) -> None:
        if not items and not target:
            return
        if scope.path.suffix != ".toml":
            self._make_table(scope)
        with editing(scope.path) as document:
            entries = document.table(scope.keys)
            names = {item.name for item in items} | ({target.entry_name} if target else set())
            if any(entries.get(name) != scope.entries.get(name) for name in names):
                raise ConfigError(f"{scope.path} changed while setup ran. Run it again.")
            section = document.section(scope.keys)
            change = _change(scope, section.fingerprint, target.entry_name if target else None, items)
            sources = {name: section.remove(name) for name in entries if name in names}
            if target and target.entry:
                section.add(target.entry_name, target.entry)
            edited = document.verify(section, scope.keys, names)
            if {n: edited[n] for n in names if n in edited} != ({target.entry_name: target.entry} if target else {}):
                raise ConfigError(f"{scope.path} is laid out in a way that mcpproxy cannot edit. It is unchanged.")
            secrets: dict[str, str] = {}
            for item in items:
                secrets |= staged_secrets.extract(item.server, item.table)[1]
            seal = bool(secrets) or (any(map(staged_secrets.mentions_secret, sources.values())) and self._has_keyring())
            change = dataclasses.replace(change, after=section.fingerprint)
            change = self._journal.record(change, Removed(section.splices, sources, secrets), seal)
            try:
                document.save(section)
            except ConfigError:
                self._journal.drop(change)
                raise
            self._journal.confirm(change)

    def _make_table(self, scope: Scope) -> None:
        """A missing table of servers is a change of its own, so that undo takes it away again."""
        if dig(Document(scope.path).data, *scope.keys) is not None:
            return
        parent = dataclasses.replace(scope, keys=scope.keys[:-1])
        self._make_table(parent)
        with editing(scope.path) as document:
            if scope.keys[-1] not in document.table(parent.keys):
                section = document.section(parent.keys)
                change = _change(parent, section.fingerprint, scope.keys[-1], ())
                section.add(scope.keys[-1], {})
                change = dataclasses.replace(change, after=section.fingerprint)
                self._journal.record(change, Removed(section.splices, {}, {}), seal=False)
                document.save(section)

    def _has_keyring(self) -> bool:
        with suppress(KeyringUnavailable):
            return bool(self._secrets.check())
        return False


def _change(scope: Scope, before: str, added: str | None, items: Sequence[Item]) -> Change:
    servers = {item.name: item.server for item in items}
    return Change("", scope.client, str(scope.path), list(scope.keys), before, "", added, servers)


def _failure(error: ProxyError) -> str:
    if isinstance(error, NeedsAuthorization) and not isinstance(error, MissingSecret):
        return "it needs a login, which only the client has. Add it with add-server --url, then run mcpproxy login"
    output = str(error.extra.get("stderr") or "").strip().splitlines()[-3:]
    return "\n".join([f"it did not start. {error.message}".removesuffix("."), *(f"| {line}" for line in output)])


def _write_profile(editor: ConfigEditor, profile: ProfileConfig) -> None:
    old = editor.config.profiles.get(profile.name, ProfileConfig(profile.name))
    values: Mapping[str, object] = {key: value for key, value in vars(profile).items() if value != getattr(old, key)}
    if profile.name in editor.config.profiles:
        for key, value in values.items():
            editor.set("profiles", profile.name, key, value)
    else:
        editor.add("profiles", profile.name, values)
