"""The tokens: in the SDK's encrypted file, whose key is in the keyring.

The SDK locks a token in that file while it refreshes it, so proxies that share a rotating token spend it once.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import anyio.to_thread
from mcp.client.oauth import (
    FileOAuthStore,
    OAuthApp,
    RegisteredClient,
    ServerSettings,
    StoredTokens,
    StoreKey,
    UserAuth,
)

from mcpproxy.core.errors import ConfigError
from mcpproxy.core.masking import Masker
from mcpproxy.stores.config.model import ServerConfig
from mcpproxy.stores.logins import Logins
from mcpproxy.stores.secrets import Secrets

USER = "local"


class _Store(FileOAuthStore):
    """Shows each token to the masker before the SDK can send it anywhere."""

    def __init__(self, folder: Path, key: str, masker: Masker) -> None:
        super().__init__(folder, encryption_key=key)
        self._masker = masker

    async def get(self, key: StoreKey) -> str | None:
        return self._learn(key, await super().get(key))

    async def compare_and_set(self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None) -> bool:
        return await super().compare_and_set(key, expected, self._learn(key, value), ttl)

    def _learn(self, key: StoreKey, value: str | None) -> str | None:
        if value and key.kind == "tokens" and key.context:
            with suppress(ValueError):
                if tokens := StoredTokens.model_validate_json(value).tokens:
                    self._masker.add(f"{key.context.account}/access_token", tokens.access_token)
                    self._masker.add(f"{key.context.account}/refresh_token", tokens.refresh_token or "")
        return value


@dataclass
class Vault:
    folder: Path
    secrets: Secrets
    masker: Masker
    logins: Logins
    _store: _Store | None = field(default=None, init=False)

    async def open(self, server: ServerConfig, issuer: str | None, origin: str | None = None) -> UserAuth:
        """The SDK's handle on an expanded server's tokens. `origin` is where a new login's callback listens."""
        assert server.url
        if self._store is None:
            key = await anyio.to_thread.run_sync(self.secrets.token_key, abandon_on_cancel=True)
            self._store = _Store(self.folder, key, self.masker)
        app = OAuthApp("mcpproxy", store=self._store, server_settings={server.url: _settings(server, issuer, origin)})
        # Two entries with one URL are two accounts.
        return app.auth(server.url, user_id=USER, account=server.name)


def _settings(server: ServerConfig, issuer: str | None, origin: str | None) -> ServerSettings:
    oauth, client = server.oauth, None
    issuer = oauth.issuer or issuer
    try:
        if oauth.client_id and issuer:
            client = RegisteredClient(issuer=issuer, client_id=oauth.client_id, client_secret=oauth.client_secret)
        # A configured client belongs to one issuer, so its callback can have a path that is easy to register.
        path = "/callback" if client else "/oauth/{issuer_hash}/callback"
        return ServerSettings(
            client=client,
            issuer=oauth.issuer,
            scopes=oauth.scopes,
            redirect_uri=origin and origin + path,
            allow_fixed_redirect_uri=client is not None,
        )
    except ValueError as error:
        raise ConfigError(f"servers.{server.name}.oauth is not valid: {error}") from error
