"""`allow`, `deny` and `confirm`, for a server and for a profile, which can only narrow."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

from mcpproxy.core.types import Tool
from mcpproxy.stores.config.model import MARKS, Config, ProfileConfig, ServerConfig


def matches(patterns: Iterable[str], name: str, tool: Tool) -> bool:
    """Whether a glob matches `name`, which is the tool's own or full name, or a mark matches its annotations."""
    for pattern in patterns:
        if pattern == "@destructive":
            found = tool.annotations.get("destructiveHint") is True
        elif pattern == "@writes":
            found = tool.annotations.get("readOnlyHint") is not True
        else:
            found = pattern == name or fnmatchcase(name, pattern)
        if found:
            return True
    return False


class Rules:
    """What one connection may use. Raises ConfigError for an unknown profile."""

    def __init__(self, config: Config, profile: str | None = None) -> None:
        self._profile = ProfileConfig("") if profile is None else config.profile(profile)
        named = self._profile.servers
        self.servers: dict[str, ServerConfig] = {
            name: server for name, server in config.servers.items() if named is None or name in named
        }
        """The profile's servers, disabled ones too."""
        chosen = self._profile.recommendation
        self.recommendation = config.gateway.recommendation if chosen is None else chosen

    def allows(self, tool: Tool) -> bool:
        server = self.servers.get(tool.server)
        if server is None or not server.enabled:
            return False
        return _allows(server, tool.name, tool) and _allows(self._profile, tool.full_name, tool)

    def needs_approval(self, tool: Tool) -> bool:
        own = self.servers[tool.server].confirm
        return matches(own, tool.name, tool) or matches(self._profile.confirm, tool.full_name, tool)


def unmatched_rules(config: Config, tools_by_server: Mapping[str, Sequence[Tool]]) -> list[str]:
    """A sentence for each glob that matches no known tool, and each profile entry that names no server."""
    problems: list[str] = []
    for name, tools in tools_by_server.items():
        problems += _unmatched(f"servers.{name}", _lists(config.servers[name]), [(t.name, t) for t in tools])
    everything = [(tool.full_name, tool) for tools in tools_by_server.values() for tool in tools]
    for name, profile in config.profiles.items():
        missing = [server for server in profile.servers or () if server not in config.servers]
        problems += [f"profiles.{name}.servers names '{server}', which is no server." for server in missing]
        problems += _unmatched(f"profiles.{name}", _lists(profile), everything)
    for number, hook in enumerate(config.hooks, 1):
        problems += _unmatched(f"hooks[{number}]", {"tools": hook.tools or ()}, everything)
    return problems


def _allows(rules: ServerConfig | ProfileConfig, name: str, tool: Tool) -> bool:
    return (rules.allow is None or matches(rules.allow, name, tool)) and not matches(rules.deny, name, tool)


def _lists(rules: ServerConfig | ProfileConfig) -> dict[str, tuple[str, ...]]:
    return {"allow": rules.allow or (), "deny": rules.deny, "confirm": rules.confirm}


def _unmatched(where: str, lists: Mapping[str, Sequence[str]], tools: list[tuple[str, Tool]]) -> Iterator[str]:
    for key, patterns in lists.items():
        for pattern in patterns:
            # A mark that matches nothing today still guards against tomorrow's tools.
            if pattern not in MARKS and not any(matches([pattern], name, tool) for name, tool in tools):
                yield f"{where}.{key} has '{pattern}', which matches no tool."
