"""Reading the config. Anything not understood is an error, since an ignored `deny` would be dangerous."""

from __future__ import annotations

import dataclasses
import math
import re
import tomllib
from pathlib import Path
from typing import Any, TypeVar

from mcpproxy.core.errors import ConfigError
from mcpproxy.core.files import TextFile, read_text
from mcpproxy.core.names import SERVER_NAME_RULE, did_you_mean, is_server_name, server_name_from
from mcpproxy.core.types import Json
from mcpproxy.stores.config.model import (
    MARKS,
    TIMES,
    VERSION,
    Config,
    GatewayConfig,
    HookConfig,
    OAuthConfig,
    ProfileConfig,
    ServerConfig,
)

MAX_CONFIG_BYTES = 8 * 2**20
_OTHER_CLIENTS_KEYS = {
    "mcpServers": "servers",
    "mcp_servers": "servers",
    "disabled": "enabled",
    "type": "transport",
    "timeout": "call_timeout_seconds",
    "disabled_tools": "deny",
    "enabled_tools": "allow",
}
T = TypeVar("T", GatewayConfig, OAuthConfig, ServerConfig, ProfileConfig, HookConfig)


def read_config_file(path: Path) -> TextFile:
    """The file's text, which is empty when there is no file yet."""
    try:
        if path.stat().st_size > MAX_CONFIG_BYTES:
            raise ConfigError(f"{path} is larger than {MAX_CONFIG_BYTES >> 20} MiB, the limit for a config.")
        return read_text(path)
    except FileNotFoundError:
        return TextFile("")
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}.") from error


def load_config(path: Path) -> Config:
    return parse_config(read_config_file(path).text, path)


def parse_config(text: str, source: object = "config") -> Config:
    try:
        return _config(_toml(text))
    except ConfigError as error:
        raise ConfigError(f"{source}: {error.message}") from error


def server_from(name: str, table: object, gateway: GatewayConfig | None = None) -> ServerConfig:
    """Check one `[servers.NAME]` table. Times that it doesn't set come from `gateway`."""
    where = f"servers.{name}"
    if not is_server_name(name):
        raise ConfigError(f"'{name}' cannot name a server: use {SERVER_NAME_RULE}, such as '{server_name_from(name)}'.")
    times = {key: getattr(gateway or GatewayConfig(), key) for key in TIMES}
    server = _record(ServerConfig, {**times, **_table(table, where)}, where, name=name)
    if bool(server.command) == bool(server.url):
        raise ConfigError(f"{where} needs either `command` (a local server) or `url` (a remote one), and not both.")
    if server.url and not re.match(r"https?://|\$\{", server.url, re.IGNORECASE):
        raise ConfigError(f"{where}.url must start with http:// or https://.")
    for key in ("args", "env", "cwd") if server.url else ("headers",):
        if getattr(server, key):
            raise ConfigError(f"{where}.{key} has no effect with `{'url' if server.url else 'command'}`. Remove it.")
    return server


def _toml(text: str) -> Json:
    try:
        return tomllib.loads(text)
    except RecursionError as error:
        raise ConfigError("values are nested too deeply. Remove the extra brackets.") from error
    except ValueError as error:
        import tomlkit

        try:
            # tomlkit also reads TOML 1.1, where an inline table may span lines and end with a comma.
            return tomlkit.parse(text).unwrap()
        except (ValueError, RecursionError, tomlkit.exceptions.TOMLKitError):
            raise ConfigError(f"not valid TOML: {error}. {_syntax_advice(text, str(error))}") from error


def _syntax_advice(text: str, problem: str) -> str:
    found = re.search(r"line (\d+)", problem)
    line = text.split("\n")[int(found[1]) - 1] if found else ""
    if text.lstrip().startswith("{"):
        return "This looks like JSON: add it with mcpproxy add-server --from-json."
    if re.search("[“”‘’]", line):
        return "Replace the curly quotes with straight ones."
    if re.search("[\u00a0\u200b\u202f\ufeff]", line):
        return "The line has a non-breaking or invisible space. Type it again."
    if re.search("\r(?!\n)", text):
        return "Its lines end with CR alone. Save it with LF or CRLF line ends."
    if line.startswith("```"):
        return "Remove the ``` lines, which were copied along with the example."
    if "\\" in line:
        return "Put a Windows path in 'single quotes', or double each backslash."
    if line.lstrip().startswith(("//", ";")):
        return "A comment starts with #."
    if "twice" in problem or "overwrite" in problem:
        return "Keep only one of the two."
    return 'Write each line as key = "text", key = ["a", "b"] or [section].'


def _config(data: Json) -> Config:
    version = data.get("version", VERSION)
    if type(version) is not int:
        raise ConfigError(f"version must be a whole number, without quotes: version = {VERSION}")
    if version != VERSION:
        raise ConfigError(f"version is {version!r}, and this mcpproxy reads version {VERSION}. Upgrade mcpproxy.")
    _reject_unknown(data, ["version", "gateway", "servers", "profiles", "hooks"], "the top level")
    gateway = _record(GatewayConfig, data.get("gateway", {}), "gateway")
    servers = _table(data.get("servers", {}), "servers")
    profiles = _table(data.get("profiles", {}), "profiles")
    hooks = data.get("hooks", [])
    if not isinstance(hooks, list):
        raise ConfigError("hooks must be a list: start each one with [[hooks]], in double brackets.")
    return Config(
        gateway,
        {name: server_from(name, table, gateway) for name, table in servers.items()},
        {name: _record(ProfileConfig, table, f"profiles.{name}", name=name) for name, table in profiles.items()},
        tuple(_record(HookConfig, table, f"hooks[{number}]") for number, table in enumerate(hooks, 1)),
    )


def _table(value: object, where: str) -> Json:
    if not isinstance(value, dict):
        raise ConfigError(f"{where} must be a table, such as [{where}] with its keys on the lines below.")
    return value


def _reject_unknown(table: Json, known: list[str], where: str) -> None:
    for key in table:
        if key not in known:
            advice = did_you_mean(_OTHER_CLIENTS_KEYS.get(key, key), known) or f" The keys there: {', '.join(known)}."
            raise ConfigError(f"unknown key '{key}' in {where}.{advice}")


def _record(kind: type[T], value: object, where: str, **given: Any) -> T:
    table = _table(value, where)
    fields = {field.name: field for field in dataclasses.fields(kind) if field.name not in given}
    _reject_unknown(table, list(fields), where)
    for name, field in fields.items():
        if name in table:
            given[name] = _value(str(field.type).removesuffix(" | None"), table[name], f"{where}.{name}")
        elif field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING:
            raise ConfigError(f"{where} lacks the key '{name}'. Add it.")
    return kind(**given)


def _value(kind: str, value: Any, where: str) -> object:
    """Check a value against its field's annotation. No message repeats a value, which may be a secret."""
    if kind == "OAuthConfig":
        return _record(OAuthConfig, value, where)
    if kind == "dict[str, str]":
        return {key: _text(item, f"{where}.{key}") for key, item in _table(value, where).items()}
    if kind == "tuple[str, ...]":
        return _texts(value, where)
    if kind.startswith("Literal"):
        choices = re.findall(r"\w+", kind)[1:]
        valid, expected = value in choices, "one of " + ", ".join(f'"{choice}"' for choice in choices)
    elif kind == "bool":
        valid, expected = isinstance(value, bool), "true or false, without quotes"
    elif kind == "str":
        valid, expected = isinstance(value, str), 'text in "quotes"'
    else:
        positive = where.endswith("timeout_seconds")
        number = type(value) is int or (kind == "float" and type(value) is float and not math.isnan(value))
        valid = number and (value > 0 if positive else value >= 0)
        expected = f"a {'whole ' * (kind == 'int')}number {'above 0' if positive else 'from 0 up'}, without quotes"
    if not valid:
        raise ConfigError(f"{where} must be {expected}.")
    return value


def _text(value: object, where: str) -> str:
    # People write PORT = 8080 and DEBUG = true, and a program can only get text.
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str | int):
        raise ConfigError(f'{where} must be text in "quotes".')
    return str(value)


def _texts(value: object, where: str) -> tuple[str, ...]:
    if not isinstance(value, list) or (where.endswith(".command") and not value):
        raise ConfigError(f'{where} must be a list of texts, such as ["a", "b"].')
    texts = tuple(_text(item, f"each item of {where}") for item in value)
    if where.endswith((".allow", ".deny", ".confirm", ".tools")):
        for text in texts:
            if text.startswith("@") and text not in MARKS:
                raise ConfigError(f"{where} has '{text}', and the marks are {' and '.join(MARKS)}.")
    return texts
