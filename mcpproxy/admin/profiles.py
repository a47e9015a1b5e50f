"""Making, changing and deleting profiles."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from mcpproxy.admin.rule_edits import known_tools
from mcpproxy.core.errors import ConfigError
from mcpproxy.core.names import SERVER_NAME_RULE, did_you_mean, is_server_name
from mcpproxy.core.paths import Paths
from mcpproxy.policy.rules import Rules
from mcpproxy.stores.config.edit import edit_config
from mcpproxy.stores.config.load import load_config
from mcpproxy.stores.config.model import ProfileConfig


@dataclass(frozen=True)
class ListedProfile:
    """A profile, with the number of known tools that its rules allow."""

    profile: ProfileConfig
    tool_count: int


def list_profiles(paths: Paths) -> list[ListedProfile]:
    config = load_config(paths.config)
    tools = known_tools(paths, list(config.servers.values()))
    return [
        ListedProfile(profile, sum(map(Rules(config, name).allows, tools))) for name, profile in config.profiles.items()
    ]


def create(
    paths: Paths, name: str, apps: Sequence[str], read_only: bool = False, description: str | None = None
) -> None:
    """Make a profile of these apps, or with none of all."""
    if not is_server_name(name):
        raise ConfigError(f"'{name}' cannot name a profile: use {SERVER_NAME_RULE}.")
    with edit_config(paths.config) as editor:
        if name in editor.config.profiles:
            raise ConfigError(f"There is a profile '{name}' already. To add apps: mcpproxy profile add {name} APP")
        servers = list(dict.fromkeys(editor.config.server(app).name for app in apps))
        values = {"servers": servers or None, "deny": ["@writes"] if read_only else None, "description": description}
        editor.add("profiles", name, values)


def add_apps(paths: Paths, name: str, apps: Sequence[str]) -> Sequence[str] | None:
    """Returns the profile's apps afterwards, or None if it has all."""
    with edit_config(paths.config) as editor:
        servers = editor.config.profile(name).servers
        added = [editor.config.server(app).name for app in apps]
        if servers is not None:
            servers = tuple(dict.fromkeys([*servers, *added]))
            editor.set("profiles", name, "servers", servers)
    return servers


def remove_apps(paths: Paths, name: str, apps: Sequence[str]) -> Sequence[str]:
    """Returns the profile's apps afterwards."""
    with edit_config(paths.config) as editor:
        listed = editor.config.profile(name).servers
        present = tuple(editor.config.servers) if listed is None else listed
        for app in apps:
            if app not in present:
                raise ConfigError(f"The profile {name} has no app '{app}'.{did_you_mean(app, present)}")
        left = [server for server in present if server not in apps]
        editor.set("profiles", name, "servers", left)
    return left


def delete(paths: Paths, name: str, force: bool = False) -> None:
    """Without `force`, a profile that setup made for a client is kept."""
    with edit_config(paths.config) as editor:
        if (client := editor.config.profile(name).client) and not force:
            raise ConfigError(f"{client} uses the profile {name}. Run mcpproxy setup --undo first, or add --force.")
        editor.remove("profiles", name)
