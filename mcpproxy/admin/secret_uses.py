"""Which secrets there are, and which servers use them. The keyring is not opened."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from mcpproxy.core.paths import Paths
from mcpproxy.stores.config.expand import secret_names
from mcpproxy.stores.config.model import Config
from mcpproxy.stores.secrets import Secrets


@dataclass(frozen=True)
class ListedSecret:
    """A secret by its name. `stored` is None until something has looked for it in the keyring."""

    name: str
    stored: bool | None
    apps: list[str]


def users_by_secret(config: Config) -> dict[str, list[str]]:
    users: dict[str, list[str]] = {}
    for server in config.servers.values():
        for name in secret_names(server):
            users.setdefault(name, []).append(server.name)
    return users


def list_secrets(paths: Paths, users: Mapping[str, list[str]]) -> list[ListedSecret]:
    secrets = Secrets(paths)
    stored = dict.fromkeys(secrets.missing(), False) | dict.fromkeys(secrets.names(), True)
    return [ListedSecret(name, stored.get(name), users.get(name, [])) for name in sorted({*secrets.names(), *users})]
