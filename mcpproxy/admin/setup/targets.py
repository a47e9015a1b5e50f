"""Giving each client, and each project that differs from it, a profile with just the servers and rules that it had."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from glob import escape

from mcpproxy.admin.setup.imports import Imports, Item, may_edit
from mcpproxy.admin.staged_secrets import free_name
from mcpproxy.clients import proxy_entry
from mcpproxy.clients.document import dig
from mcpproxy.clients.locations import Machine
from mcpproxy.clients.permissions import client_spelling
from mcpproxy.clients.scopes import ClientView, Limits, Scope, unique
from mcpproxy.core.names import OWN_NAME, server_name_from
from mcpproxy.core.types import Json, Tool
from mcpproxy.stores.config.expand import secret_names, variable_names
from mcpproxy.stores.config.model import MARKS, Config, ProfileConfig, ServerConfig

# Codex removes these, without which the keyring cannot be reached on Linux.
_KEYRING_VARIABLES = ("DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR")


@dataclass(frozen=True)
class Target:
    """One entry for the proxy in a client's file, with its profile and the servers behind it."""

    view: ClientView
    items: list[Item]
    """The entries that leave this view's own files."""
    profile: ProfileConfig
    entry_name: str
    entry: Json | None
    """The proxy's entry, unless the client has the right one already."""


@dataclass(frozen=True)
class Present:
    """An entry for our proxy that a view has already."""

    scope: Scope
    name: str
    raw: Json
    known: proxy_entry.ProxyEntry


def present(view: ClientView, machine: Machine) -> Present | None:
    found = [
        Present(scope, name, scope.entries[name], known)
        for name, scope in view.visible().items()
        if (known := proxy_entry.recognize(scope.entries[name], machine.env)) and known.ours
    ]
    return max(found, key=lambda entry: (view.scopes.index(entry.scope), entry.name == OWN_NAME), default=None)


@dataclass(frozen=True)
class Arranger:
    """Works out the targets for the clients that were found."""

    views: Sequence[ClientView]
    imports: Imports
    config: Config
    machine: Machine
    project: bool

    def arrange(self, tools: Mapping[str, Sequence[Tool]]) -> list[Target]:
        """Projects come before their client, so that none ever sees the client's wider profile."""
        while self._hold_back():
            pass
        targets: list[Target] = []
        for view in self.views:
            if self._needs_entry(view):
                targets.append(self._target(view, tools, {target.profile.name for target in targets}))
        return sorted(targets, key=lambda target: target.view.parent is None)

    def _hold_back(self) -> bool:
        """Keep the entries whose move would lose a server or show one that was hidden. Returns whether any was kept."""
        before = len(self.imports.moving)
        for view in self.views:
            moving = self._moving(view)
            entry = present(view, self.machine)
            off = entry and (
                entry.raw.get("disabled") is True or entry.raw.get("enabled") is False or view.limits(entry.name).off
            )
            for item in moving:
                lower = [scope for scope in view.scopes[: view.scopes.index(item.scope)] if item.name in scope.entries]
                left = [s for s in lower if not any(i.scope is s and i.name == item.name for i in moving)]
                if item.view is view and off:
                    item.stays = "the client has mcpproxy's entry turned off"
                elif any(not view.refusals(scope, item.name) for scope in left):
                    item.stays = f"it hides another server of its name, in {left[0].path}"
                elif item.view is not view and (reason := view.limits(item.name).keep):
                    item.stays = f"in {view.target.project}, {reason}"
                elif item.view is not view and self._differs(view, item) and not self._may_edit(view):
                    item.stays = f"{view.target.path} overrides or limits it. To move it, add --project"
        return len(self.imports.moving) < before

    def _moving(self, view: ClientView) -> list[Item]:
        return [item for item in self.imports.moving if item.scope in view.scopes]

    def _may_edit(self, view: ClientView) -> bool:
        return may_edit(view.target, self.machine, self.project)

    def _differs(self, view: ClientView, item: Item) -> bool:
        return view.visible()[item.name] is not item.scope or view.limits(item.name) != item.view.limits(item.name)

    def _needs_entry(self, view: ClientView) -> bool:
        moving, entry = self._moving(view), present(view, self.machine)
        if any(item.view is view or self._differs(view, item) for item in moving):
            return True
        if entry is None or entry.scope not in view.own_scopes:
            return False
        if self._own_profile(view, entry):
            # Its profile follows the client's, and an entry whose program has gone is repaired.
            return bool(moving) or (self._may_edit(view) and not proxy_entry.runs(entry.known.command))
        return bool(moving) and self._may_edit(view)

    def _own_profile(self, view: ClientView, entry: Present | None) -> ProfileConfig | None:
        """The profile that an earlier run made for this view, even if that run ended before it wrote the entry."""
        if entry and entry.scope is view.target:
            named = self.config.profiles.get(entry.known.profile or "")
            if named and named.client == view.target.client:
                return named
        return next((p for p in self.config.profiles.values() if p.description == _description(view)), None)

    def _target(self, view: ClientView, tools: Mapping[str, Sequence[Tool]], taken: set[str]) -> Target:
        entry, moving = present(view, self.machine), self._moving(view)
        profile = self._own_profile(view, entry) or self._new_profile(view, entry, taken)
        for item in moving:
            limits = item.limits + view.limits(item.name)
            if item.view is view or (view.visible()[item.name] is item.scope and limits.off == item.limits.off):
                profile = _with(profile, self.imports.servers[item.server], limits, tools.get(item.server, ()))
        servers = [self.imports.servers[item.server] for item in moving]
        passed = unique(*map(variable_names, servers), *(item.passed for item in moving))
        if view.target.client == "codex" and self.machine.platform == "linux" and any(map(secret_names, servers)):
            passed = unique(passed, _KEYRING_VARIABLES)
        old = entry.raw if entry else None
        value = proxy_entry.build(view.target.client, profile.name, self.machine.env, passed, old)
        slowest = max((item.table.get("call_timeout_seconds", 0) for item in moving), default=0)
        if view.target.client == "codex" and slowest > (dig(value, "tool_timeout_sec") or 0):
            value["tool_timeout_sec"] = slowest
        unchanged = (entry is not None and entry.scope is view.target and value == old) or not self._may_edit(view)
        items = [item for item in moving if item.view is view]
        return Target(
            view, items, profile, entry.name if entry else self._entry_name(view), None if unchanged else value
        )

    def _new_profile(self, view: ClientView, entry: Present | None, taken: set[str]) -> ProfileConfig:
        """It starts from what the view's entry for the proxy, or the one that it inherits, offers now."""
        scope = view.target
        wanted = scope.client + (f"-{server_name_from(scope.project.name)}" if scope.project else "")
        name = free_name(wanted, lambda name: name in taken or name in self.config.profiles)
        base = ProfileConfig("", servers=())
        if entry:
            base = self.config.profiles.get(entry.known.profile, base) if entry.known.profile else ProfileConfig("")
        profile = dataclasses.replace(base, name=name, servers=(), client=scope.client, description=_description(view))
        overridden = {
            server_name_from(n) for n, own in view.visible().items() if view.parent and own in view.own_scopes
        }
        for server in self.config.servers.values():
            limits = view.limits(server.name) if view.parent else Limits()
            offered = base.servers is None or server.name in base.servers
            if offered and server.name not in overridden and not limits.off:
                profile = dataclasses.replace(_with(profile, server, limits, ()), allow=base.allow)
        return profile

    def _entry_name(self, view: ClientView) -> str:
        """A client and its projects use one name, so that a project's entry replaces the client's."""
        root = view.parent or view
        family = [scope for other in self.views if root in (other, other.parent) for scope in other.scopes]
        return free_name(OWN_NAME, lambda name: any(i.name == name and i.scope in family for i in self.imports.items))


def _description(view: ClientView) -> str:
    return f"Made by setup for {view.title if view.target.project else view.target.path}"


def _with(profile: ProfileConfig, server: ServerConfig, limits: Limits, tools: Sequence[Tool]) -> ProfileConfig:
    """Add a server, and those of the client's rules that the server's own don't cover."""

    def rules(wanted: Sequence[str], own: Sequence[str]) -> list[str]:
        # A client's rule spells the tool `a.b` as `a_b`.
        odd = [
            t.name
            for t in tools
            if client_spelling(t.name) != t.name and not any(fnmatchcase(t.name, g) for g in wanted)
        ]
        respelled = [escape(name) for name in odd if any(fnmatchcase(client_spelling(name), g) for g in wanted)]
        return [g if g in MARKS else f"{server.name}__{g}" for g in (*wanted, *respelled) if g not in own]

    allow, servers = profile.allow, profile.servers
    if limits.allow not in (None, server.allow):
        everything = [f"{name}__*" for name in servers or () if name != server.name]
        allow = unique(everything if allow is None else allow, (f"{server.name}__{g}" for g in limits.allow or ()))
    elif allow is not None and server.name not in (servers or ()):
        allow = unique(allow, [f"{server.name}__*"])
    return dataclasses.replace(
        profile,
        servers=servers if servers is None else unique(servers, [server.name]),
        allow=allow,
        deny=unique(profile.deny, rules(limits.deny, server.deny)),
        confirm=unique(profile.confirm, rules(limits.confirm, server.confirm)),
    )
