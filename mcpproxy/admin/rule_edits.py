"""Reading and editing the config's lists of rules."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from mcpproxy.core.errors import ConfigError
from mcpproxy.core.names import did_you_mean
from mcpproxy.core.paths import Paths
from mcpproxy.core.types import Tool
from mcpproxy.policy.rules import Rules, matches
from mcpproxy.stores.catalogs import CatalogStore
from mcpproxy.stores.config.edit import ConfigEditor, edit_config
from mcpproxy.stores.config.load import load_config
from mcpproxy.stores.config.model import MARKS, Config, ProfileConfig, ServerConfig

KINDS = ("allow", "deny", "confirm")


@dataclass(frozen=True)
class RuleOwner:
    """Whose lists are meant: one app's, or one profile's."""

    scope: Literal["app", "profile"]
    name: str


@dataclass(frozen=True)
class ListedRule:
    """One pattern, with the known tools that it matches. An empty allow list has no pattern."""

    scope: str
    name: str
    rule: str
    pattern: str | None
    matches: list[str]
    hint: str = ""
    """Suggests a name when the pattern matches nothing."""


@dataclass(frozen=True)
class RuleEdit:
    """What an edit added, and how many of the owner's known tools are offered after it."""

    added: list[ListedRule]
    known: int
    offered: int
    asking: int
    emptied: bool = False
    """The list is now there and empty, which matches nothing."""


def list_rules(paths: Paths) -> list[ListedRule]:
    config = load_config(paths.config)
    owners = [RuleOwner("app", name) for name in config.servers]
    owners += [RuleOwner("profile", name) for name in config.profiles]
    rows = []
    for owner in owners:
        lists = _Lists(paths, config, owner)
        if lists.table.allow == ():
            rows.append(ListedRule(owner.scope, owner.name, "allow", None, []))
        rows += [lists.describe(kind, pattern) for kind in KINDS for pattern in lists.patterns(kind)]
    return rows


def add_patterns(paths: Paths, owner: RuleOwner, kind: str, given: Sequence[str]) -> RuleEdit:
    with edit_config(paths.config) as editor:
        lists = _Lists(paths, editor.config, owner)
        patterns = [lists.spelt(pattern) for pattern in given]
        lists.write(editor, kind, list(dict.fromkeys([*lists.patterns(kind), *patterns])))
    return _outcome(paths, lists, [lists.describe(kind, pattern) for pattern in patterns])


def remove_patterns(paths: Paths, owner: RuleOwner, kind: str, given: Sequence[str] | None) -> RuleEdit:
    """Remove these patterns, or with None the whole list."""
    with edit_config(paths.config) as editor:
        lists = _Lists(paths, editor.config, owner)
        present = lists.patterns(kind)
        gone = present if given is None else [p if p in present else lists.spelt(p) for p in given]
        for pattern in gone:
            if pattern not in present:
                hint = did_you_mean(pattern, present)
                raise ConfigError(f"{owner.name} has no {kind} rule '{pattern}'.{hint} See: mcpproxy rules")
        left = [pattern for pattern in present if pattern not in gone]
        # With no list at all everything is allowed, which taking one pattern away must not bring about.
        emptied = kind == "allow" and given is not None and not left
        lists.write(editor, kind, left if left or emptied else None)
    return _outcome(paths, lists, [], emptied)


def known_tools(paths: Paths, servers: Sequence[ServerConfig]) -> list[Tool]:
    """The tools in these servers' cached catalogs. Nothing is started."""
    return [tool for catalog in map(CatalogStore(paths).load, servers) if catalog for tool in catalog.tools]


class _Lists:
    """An owner's lists, with its known tools under the names that its patterns see."""

    def __init__(self, paths: Paths, config: Config, owner: RuleOwner) -> None:
        self.owner = owner
        self.table: ServerConfig | ProfileConfig
        if owner.scope == "app":
            self.table = server = config.server(owner.name)
            self.tools = {tool.name: tool for tool in known_tools(paths, [server])}
        else:
            self.table = config.profile(owner.name)
            servers = list(Rules(config, owner.name).servers.values())
            self.tools = {tool.full_name: tool for tool in known_tools(paths, servers)}

    def patterns(self, kind: str) -> tuple[str, ...]:
        return getattr(self.table, kind) or ()

    def matching(self, pattern: str) -> list[str]:
        return [name for name, tool in self.tools.items() if matches([pattern], name, tool)]

    def describe(self, kind: str, pattern: str) -> ListedRule:
        found = self.matching(pattern)
        hint = "" if found or pattern in MARKS else did_you_mean(pattern, self.tools)
        return ListedRule(self.owner.scope, self.owner.name, kind, pattern, found, hint)

    def spelt(self, pattern: str) -> str:
        """People copy full names from `mcpproxy tools`, and an app's own rules go without the prefix."""
        if self.owner.scope == "app" and not self.matching(pattern):
            return pattern.removeprefix(f"{self.owner.name}__")
        return pattern

    def write(self, editor: ConfigEditor, kind: str, patterns: Sequence[str] | None) -> None:
        editor.set("servers" if self.owner.scope == "app" else "profiles", self.owner.name, kind, patterns)


def _outcome(paths: Paths, lists: _Lists, added: list[ListedRule], emptied: bool = False) -> RuleEdit:
    now = Rules(load_config(paths.config), lists.owner.name if lists.owner.scope == "profile" else None)
    offered = [tool for tool in lists.tools.values() if now.allows(tool)]
    return RuleEdit(added, len(lists.tools), len(offered), sum(map(now.needs_approval, offered)), emptied)
