"""From what a person gives for a new server (a command, a URL or a snippet, and options) to tables for the config."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mcpproxy.admin.staged_secrets import reference
from mcpproxy.clients import pasted
from mcpproxy.clients.entries import read_entry
from mcpproxy.clients.proxy_entry import recognize
from mcpproxy.clients.scopes import Unmovable
from mcpproxy.clients.variables import Dialect
from mcpproxy.core.errors import ConfigError
from mcpproxy.core.names import server_name_from
from mcpproxy.core.types import Json
from mcpproxy.stores.secrets import check_value


class BadOptions(ConfigError):
    """The options are malformed, or do not go together."""


@dataclass(frozen=True)
class NewServer:
    """What the person gave. One of `command`, `url` and `snippet` says how the server is reached."""

    name: str | None = None
    command: Sequence[str] = ()
    url: str | None = None
    snippet: str | None = None
    snippet_source: str = "The JSON"
    """What to call the snippet in an error."""
    secret_keys: Sequence[str] = ()
    env: Sequence[str] = ()
    """Each is KEY=VALUE."""
    headers: Sequence[str] = ()
    """Each is KEY: VALUE."""
    transport: str | None = None
    cwd: str | None = None
    description: str | None = None
    client_id: str | None = None
    timeout: float | None = None


def tables_for(new: NewServer, here: Path) -> dict[str, Json]:
    """A table for each server, by its name. Relative paths are read from the folder `here`."""
    tables: dict[str, Json] = {}
    for key, given in _entries(new).items():
        server = key if new.name else server_name_from(key)
        table = _table(key, pasted.with_inputs(given, server, new.secret_keys), here)
        if server in tables:
            raise ConfigError(f"Two servers would both be named '{server}'. Rename one.")
        tables[server] = _with_options(table, new, here)
    return tables


def refer_to_secrets(server: str, table: Json, values: Mapping[str, str]) -> dict[str, str]:
    """Make `table` refer to a secret for each variable or header. Returns the values by their names in the keyring."""
    given = {}
    for key, value in values.items():
        name = f"{server}/{key}"
        check_value(name, value)
        given[name] = value
        if reference(name) not in str(table):
            scheme = "Bearer " if "url" in table and key.lower() == "authorization" and " " not in value else ""
            table.setdefault("headers" if "url" in table else "env", {})[key] = scheme + reference(name)
    return given


def _entries(new: NewServer) -> Json:
    ways = sum(map(bool, (new.command, new.url, new.snippet is not None)))
    if ways != 1 or (new.name is None and new.snippet is None):
        raise BadOptions("Give NAME and one of: -- COMMAND..., --url URL, or --from-json TEXT.")
    single = new.command[0] if len(new.command) == 1 else ""
    if new.snippet is not None or single.lstrip().startswith("{"):
        return pasted.snippet_entries(single or str(new.snippet), new.name, new.snippet_source)
    if new.url or re.match(r"https?://", single):
        return {str(new.name): {"url": new.url or single}}
    return {str(new.name): pasted.command_entry(new.command)}


def _table(key: str, raw: object, here: Path) -> Json:
    try:
        if (known := recognize(raw, {})) and known.ours:
            raise Unmovable("it is mcpproxy itself")
        entry = read_entry(raw, Dialect(None, Path.home(), here if "${workspace" in str(raw) else None))
    except Unmovable as reason:
        raise ConfigError(f"'{key}' cannot be added: {reason}. Change that, and try again.") from reason
    limits = entry.limits
    rules = {"allow": limits.allow, "deny": limits.deny or None, "confirm": limits.confirm or None}
    lists = {kind: list(patterns) for kind, patterns in rules.items() if patterns is not None}
    return entry.table | lists | ({"enabled": False} if limits.off else {})


def _with_options(table: Json, new: NewServer, here: Path) -> Json:
    remote = "url" in table
    if new.transport and (new.transport != "stdio") != remote:
        raise BadOptions(f"--transport {new.transport} needs {'a command' if remote else 'a URL'}.")
    if new.env if remote else new.headers:
        raise BadOptions("-e is for a command, and -H for a URL.")
    extra = {
        "env": table.get("env", {}) | _pairs(new.env, "=", "-e KEY=VALUE"),
        "headers": table.get("headers", {}) | _pairs(new.headers, ":", '-H "KEY: VALUE"'),
        "transport": remote and new.transport,
        "cwd": new.cwd and str(here / new.cwd),
        "description": new.description,
        "oauth": new.client_id and table.get("oauth", {}) | {"client_id": new.client_id},
        "start_timeout_seconds": new.timeout,
    }
    return pasted.anchored(table | {key: value for key, value in extra.items() if value}, here)


def _pairs(texts: Sequence[str], separator: str, form: str) -> dict[str, str]:
    parts = [text.partition(separator) for text in texts]
    if not all(key.strip() and found for key, found, _ in parts):
        raise BadOptions(f"Write it as {form}.")
    return {key.strip(): value.strip() if separator == ":" else value for key, _, value in parts}
