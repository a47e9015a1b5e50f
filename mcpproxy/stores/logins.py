"""Which servers want a login and which have one. It holds no token, so reading it needs no keyring."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import Literal

from mcpproxy.core.errors import ConfigError
from mcpproxy.core.files import StateFile, stamp
from mcpproxy.core.paths import Paths
from mcpproxy.core.types import digest
from mcpproxy.stores.config.model import ServerConfig

State = Literal["needed", "done", "expired"]


@dataclass(frozen=True)
class Login:
    """The login state of one server."""

    url: str
    """A hash of the expanded URL, which may hold a secret."""
    state: State
    issuer: str | None = None
    """Where the configured client id was first used. Its secret goes to no other issuer."""
    serial: str = field(default_factory=lambda: os.urandom(4).hex())
    """Tells a new login from the one that it replaced."""


class Logins:
    """The stored login states, by server name."""

    def __init__(self, paths: Paths) -> None:
        self._file = StateFile(paths.data / "logins.json")
        self._cache: tuple[object, dict[str, Login]] = (None, {})

    def get(self, server: ServerConfig) -> Login | None:
        """The record for this name and URL. A URL that is not expanded yet is taken to be the same."""
        now = stamp(self._file.path)
        if now != self._cache[0]:
            try:
                self._cache = now, {name: Login(**entry) for name, entry in self._file.read().get("logins", {}).items()}
            except (TypeError, AttributeError) as error:
                raise ConfigError(f"{self._file.path} is damaged. Move it away, and log in again.") from error
        login = self._cache[1].get(server.name)
        return login if login and server.url and ("${" in server.url or login.url == digest(server.url)) else None

    def change(self, server: ServerConfig, before: Login | None, state: State | None) -> None:
        """Record what a request has shown, unless the record is no longer the one that it started from."""
        with self._file.edit() as data:
            if self.get(server) == before:
                logins = data.setdefault("logins", {})
                logins.pop(server.name, None)
                if state:
                    logins[server.name] = vars(Login(digest(server.url), state, before.issuer if before else None))

    def put(self, server: ServerConfig, state: State, issuer: str | None = None) -> None:
        with self._file.edit() as data:
            data.setdefault("logins", {})[server.name] = vars(Login(digest(server.url), state, issuer))

    def forget(self, name: str) -> None:
        if self._file.path.exists():
            with self._file.edit() as data:
                data.get("logins", {}).pop(name, None)
