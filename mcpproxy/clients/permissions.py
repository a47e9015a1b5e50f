"""The rules that a client keeps outside a server's entry. They name the server, so they would lapse once it moves."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from mcpproxy.clients.document import Document, dig
from mcpproxy.clients.locations import Machine
from mcpproxy.clients.scopes import Limits, texts, unique
from mcpproxy.core.types import Json

# These clients keep the switches of their settings screen in a private database.
UNREADABLE_SWITCHES = ("claude-desktop", "cursor", "vscode")


def reader(client: str, machine: Machine, settings: list[Json], project: Path | None) -> Callable[[str], Limits]:
    """The limits for a server's name. `settings` are the files that hold the servers themselves."""
    if client == "gemini":
        folders = [folder / ".gemini" for folder in (machine.home, project) if folder]
        policies = [Document(path).data for folder in folders for path in sorted(folder.glob("policies/*.toml"))]
        return partial(_gemini, settings, policies, Document(folders[0] / "mcp-server-enablement.json").data)
    if client == "cursor":
        files = [machine.home / ".cursor/cli-config.json", *([project / ".cursor/cli.json"] if project else [])]
        return partial(_cursor, [Document(path).data for path in files])
    if client == "zed":
        return partial(_zed, settings)
    return lambda name: Limits()


def client_spelling(name: str) -> str:
    """A server's or tool's name as clients write it in their rules."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)


def claude_code(settings: Sequence[Json], name: str) -> Limits:
    def globs(kind: str) -> tuple[str, ...]:
        return unique(*(_claude_globs(rule, name) for rule in _all(settings, "permissions", kind)))

    off = name in _all(settings, "disabledMcpServers")
    return Limits(globs("deny"), globs("ask"), off=off, keep=_claude_obstacle(settings, name))


def _claude_globs(rule: str, name: str) -> Iterator[str]:
    # A rule with a condition in brackets is taken for the whole tool, which is the safe side.
    rule = rule.partition("(")[0].strip()
    prefix = f"mcp__{client_spelling(name)}"
    if rule.startswith(f"{prefix}__"):
        yield rule.removeprefix(f"{prefix}__")
    elif rule.startswith("mcp__") and (fnmatchcase(prefix, rule) or rule == f"mcp__{name}"):
        yield "*"
    elif rule.startswith(("mcp__", "*")):
        server, _, tool = rule.removeprefix("mcp__").partition("__")
        if tool and (fnmatchcase(client_spelling(name), server) or server == name):
            yield tool
        elif "*" in server and fnmatchcase(f"{prefix}__", rule.rpartition("*")[0] + "*"):
            yield "*" + rule.rpartition("*")[2]


def _claude_obstacle(settings: Sequence[Json], name: str) -> str:
    for data in settings:
        if isinstance(data.get("allowedMcpServers"), list):
            return "Claude Code's allowedMcpServers decides which servers may run"
        for denied in _objects(data.get("deniedMcpServers")):
            if denied.get("serverName", name) == name:
                return "Claude Code's deniedMcpServers may cover it"
        for event in ("PreToolUse", "PermissionRequest", "PostToolUse"):
            for hook in _objects(dig(data, "hooks", event)):
                if any(_singles_out(matcher, name) for matcher in texts(hook.get("matcher"))):
                    return f"a {event} hook of Claude Code watches its tools by name, and would no longer run"
    return ""


def _singles_out(matcher: str, name: str) -> bool:
    """Whether a hook's pattern may match this server's tools, though not the proxy's."""
    if "mcp__" not in matcher:
        return False
    with suppress(re.error):
        if re.search(matcher, "mcp__mcpproxy__use_tool"):
            return False
    servers = [part.partition("__")[0] for part in matcher.split("mcp__")[1:]]
    return any(client_spelling(name) in server or re.search(r"[.\[\\]", server) for server in servers)


def _gemini(settings: Sequence[Json], policies: Sequence[Json], switches: Json, name: str) -> Limits:
    excluded = unique(_all(settings, "tools", "exclude"), _all(settings, "excludeTools"))
    limits = Limits(
        deny=unique(_gemini_glob(tool, name) for tool in excluded if "(" not in tool),
        off=name in (*_all(settings, "mcp", "excluded"), *_all(settings, "excludeMCPServers"))
        or False in (dig(switches, name, "enabled"), dig(switches, name.lower(), "enabled")),
    )
    if _all(settings, "mcp", "allowed") or _all(settings, "allowMCPServers"):
        limits += Limits(keep="Gemini CLI's mcp.allowed decides which servers may run")
    for rule in (rule for policy in policies for rule in _objects(policy.get("rule"))):
        tools = texts(rule.get("toolName"))
        if rule.get("mcpName") in (name, "*"):
            globs = tools or ("*",)
        elif "mcpName" in rule:
            continue
        else:
            globs = tuple(glob for tool in tools if (glob := _gemini_glob(tool, name)) != tool)
        if rule.get("decision") in ("deny", "ask_user"):
            limits += Limits(deny=globs) if rule["decision"] == "deny" else Limits(confirm=globs)
    return limits


def _gemini_glob(tool: str, name: str) -> str:
    return re.sub(rf"^(mcp_({re.escape(name)}|\*)_|{re.escape(name)}__)", "", tool)


def _cursor(settings: Sequence[Json], name: str) -> Limits:
    rules = (re.fullmatch(r"Mcp\((.+?)(?::(.+))?\)", rule) for rule in _all(settings, "permissions", "deny"))
    return Limits(deny=unique(rule[2] or "*" for rule in rules if rule and fnmatchcase(name, rule[1])))


def _zed(settings: Sequence[Json], name: str) -> Limits:
    limits = Limits()
    for data in settings:
        for key, rule in _items(dig(data, "agent", "tool_permissions", "tools")):
            if key.startswith(f"mcp:{name}:"):
                tool = (key.removeprefix(f"mcp:{name}:"),)
                if dig(rule, "default") == "deny" or dig(rule, "always_deny"):
                    limits += Limits(deny=tool)
                elif dig(rule, "default") == "confirm" or dig(rule, "always_confirm"):
                    limits += Limits(confirm=tool)
        for _, profile in _items(dig(data, "agent", "profiles")):
            tools = dict(_items(dig(profile, "context_servers", name, "tools")))
            limits += Limits(deny=tuple(tool for tool, on in tools.items() if on is False))
            if any(tools.values()) and not dig(profile, "enable_all_context_servers"):
                limits += Limits(keep="an agent profile of Zed picks its tools by name")
    return limits


def _all(settings: Iterable[Json], *keys: str) -> tuple[str, ...]:
    return unique(*(texts(dig(data, *keys)) for data in settings))


def _objects(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _items(value: object) -> list[tuple[str, object]]:
    return list(value.items()) if isinstance(value, dict) else []
