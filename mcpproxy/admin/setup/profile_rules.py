"""Writing a client's rules for one server into a profile."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from glob import escape

from mcpproxy.clients.scopes import Limits, unique
from mcpproxy.core.types import Tool
from mcpproxy.stores.client_rules import client_spelling
from mcpproxy.stores.config.model import MARKS, ProfileConfig, ServerConfig


def with_server(
    profile: ProfileConfig,
    server: ServerConfig,
    limits: Limits,
    tools: Sequence[Tool],
    parent: ProfileConfig | None = None,
) -> ProfileConfig:
    """Add a server, and those of the client's rules that neither the server's own nor the parent's cover."""
    inherited = parent or ProfileConfig("", servers=())
    offered = unique(inherited.servers or (), profile.servers or ())
    allow, servers = profile.allow, profile.servers
    wanted = full_rules(server.name, limits.allow or (), ())
    if limits.allow not in (None, server.allow) and not (wanted and set(wanted) <= set(inherited.allow or ())):
        everything = [f"{name}__*" for name in offered if name != server.name]
        allow = unique(everything if allow is None else allow, wanted)
    elif allow is not None and not any(rule.startswith(f"{server.name}__") for rule in allow):
        is_new = server.name not in (servers or ())
        allow = unique(allow, [f"{server.name}__*"] if is_new else [])
    if servers is not None and server.name not in offered:
        servers = (*servers, server.name)
    return dataclasses.replace(
        profile,
        servers=servers,
        without=tuple(name for name in profile.without if name != server.name),
        allow=allow,
        deny=unique(profile.deny, _less(full_rules(server.name, limits.deny, tools, server.deny), inherited.deny)),
        confirm=unique(
            profile.confirm, _less(full_rules(server.name, limits.confirm, tools, server.confirm), inherited.confirm)
        ),
    )


def with_unasked(profile: ProfileConfig, rules: Sequence[str], parent: ProfileConfig | None) -> ProfileConfig:
    """Add to `auto_approve`. Where there is no list, nothing asks, so nothing needs adding."""
    listed = (parent or profile).auto_approve
    if listed is None or not (new := _less(rules, listed)):
        return profile
    return dataclasses.replace(profile, auto_approve=unique(profile.auto_approve or (), new))


def full_rules(server: str, globs: Sequence[str], tools: Sequence[Tool], own: Collection[str] = ()) -> list[str]:
    """Globs over one server's tools as rules for a profile, less the server's `own`."""
    # A client's rule spells the tool `a.b` as `a_b`.
    odd = [
        t.name for t in tools if client_spelling(t.name) != t.name and not any(fnmatchcase(t.name, g) for g in globs)
    ]
    respelled = [escape(name) for name in odd if any(fnmatchcase(client_spelling(name), g) for g in globs)]
    return [g if g in MARKS else f"{server}__{g}" for g in (*globs, *respelled) if g not in own]


def _less(rules: Sequence[str], others: Collection[str]) -> list[str]:
    return [rule for rule in rules if rule not in others]
