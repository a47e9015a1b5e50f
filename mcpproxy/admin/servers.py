"""Adding one server to the config, and removing one with all that the proxy holds for it."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from mcpproxy.admin import staged_secrets
from mcpproxy.core.errors import ConfigError, KeyringUnavailable, MissingSecret, NeedsAuthorization, ProxyError
from mcpproxy.core.paths import Paths
from mcpproxy.core.types import Json
from mcpproxy.stores.approvals import Approvals
from mcpproxy.stores.catalogs import Catalog, CatalogStore
from mcpproxy.stores.config.edit import edit_config
from mcpproxy.stores.config.expand import secret_names
from mcpproxy.stores.config.load import load_config, server_from
from mcpproxy.stores.config.model import Config, ProfileConfig, ServerConfig
from mcpproxy.stores.pins import Pins
from mcpproxy.stores.secrets import Secrets


@dataclass
class Added:
    """What adding a server came to."""

    name: str
    catalog: Catalog | None = None
    profiles: list[str] = field(default_factory=list)
    secrets: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def check_new(config: Config, name: str, profiles: Sequence[str]) -> None:
    if name in config.servers:
        raise ConfigError(
            f"There is a server '{name}' already. Pick another name, or run: mcpproxy remove-server {name}"
        )
    for profile in profiles:
        config.profile(profile)


def add(
    paths: Paths, name: str, table: Json, given: Mapping[str, str], profiles: Sequence[str] = (), check: bool = True
) -> Added:
    """Start a server, then save it. `given` are the secrets that `table` refers to. A failure changes nothing."""
    config, secrets, added = load_config(paths.config), Secrets(paths), Added(name)
    check_new(config, name, profiles)
    server_from(name, table)
    hidden, found = staged_secrets.extract(name, table)
    if found:
        try:
            secrets.check()
        except KeyringUnavailable as error:
            # The person typed these in clear, and did not ask for the keyring.
            keys = ", ".join(secret.partition("/")[2] for secret in found)
            added.notes.append(f"{keys} looks secret, and is saved in clear in {paths.config}. {error.message}")
            hidden, found = table, {}
    server = server_from(name, hidden, config.gateway)
    for other in config.servers.values():
        for secret, value in {**found, **given}.items():
            if secret in secret_names(other) and secrets.get(secret) not in (None, value):
                raise ConfigError(f"'{other.name}' uses the secret {secret}, with another value. Pick another name.")
    staged = staged_secrets.Staged(secrets)
    try:
        for secret, value in {**found, **given}.items():
            staged.set(secret, value)
            added.secrets.append(secret)
        if check and server.enabled:
            _start(paths, server, added)
        with edit_config(paths.config) as editor:
            check_new(editor.config, name, profiles)
            editor.add("servers", name, hidden)
            for profile in _joined(editor.config, profiles):
                added.profiles.append(profile.name)
                if profile.servers is not None and name not in profile.servers:
                    editor.set("profiles", profile.name, "servers", [*profile.servers, name])
                if profile.allow is None:
                    continue
                # Setup writes such a list to limit one server. A list with marks or wide globs is the person's own.
                if profile.client and all(re.match(r"[\w-]+__", rule) for rule in profile.allow):
                    editor.set("profiles", profile.name, "allow", [*profile.allow, f"{name}__*"])
                else:
                    added.notes.append(f"The profile {profile.name} offers only what its `allow` list matches.")
    except BaseException:
        staged.roll_back()
        raise
    if added.catalog:
        Pins(paths).pin(name, added.catalog.tools)
    return added


def _start(paths: Paths, server: ServerConfig, added: Added) -> None:
    from mcpproxy.admin.terminal import check_server

    try:
        added.catalog = check_server(paths, server)
    except ProxyError as error:
        # A login needs the server to be in the config first. One that was sent a key has refused that key.
        sent_key = any(header.lower() == "authorization" for header in server.headers)
        if isinstance(error, NeedsAuthorization) and not isinstance(error, MissingSecret) and not sent_key:
            added.notes.append(f"It needs a login. Run: mcpproxy login {server.name}")
            return
        raise ProxyError(f"{error.message}\n{server.name} was not saved.", **error.extra) from error
    added.notes += added.catalog.problems


def _joined(config: Config, named: Sequence[str]) -> list[ProfileConfig]:
    return [p for p in config.profiles.values() if (p.name in named if named else p.client is not None)]


def remove(paths: Paths, name: str) -> list[str]:
    """Returns what the person should know."""
    with edit_config(paths.config) as editor:
        server = editor.config.server(name)
        editor.remove_server(name)
    return forget(paths, [server])


def set_enabled(paths: Paths, name: str, enabled: bool) -> bool:
    """Returns whether that changed anything."""
    with edit_config(paths.config) as editor:
        changed = editor.config.server(name).enabled != enabled
        if changed:
            editor.set("servers", name, "enabled", None if enabled else False)
    return changed


def forget(paths: Paths, removed: Sequence[ServerConfig]) -> list[str]:
    """Drop what is held for servers that have left the config, so that a namesake inherits nothing."""
    in_use = {secret for server in load_config(paths.config).servers.values() for secret in secret_names(server)}
    notes = []
    for server in removed:
        CatalogStore(paths).forget(server.name)
        Pins(paths).forget(server.name)
        Approvals(paths).forget_server(server.name)
        if server.url:
            from mcpproxy.upstream.credentials import forget_login

            forget_login(paths, server)
        for secret in secret_names(server):
            if secret.startswith(f"{server.name}/") and secret not in in_use:
                try:
                    if Secrets(paths).delete(secret):
                        notes.append(f"Deleted {secret} from the keyring.")
                except KeyringUnavailable:
                    notes.append(f"The keyring could not be reached. Later, run: mcpproxy secret delete {secret}")
    return notes
