"""The tokens: in the SDK's encrypted file, whose key is in the keyring.

The SDK locks a token in that file while it refreshes it, so proxies that share a rotating token spend it once.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

import anyio.to_thread

from mcpproxy.core.errors import ConfigError
from mcpproxy.core.masking import Masker
from mcpproxy.protocol.sdk_oauth import TokenFile, UserAuth
from mcpproxy.stores.config.model import ServerConfig
from mcpproxy.stores.logins import Logins
from mcpproxy.stores.secrets import Secrets


@dataclass
class Vault:
    """Opens the token file when a login is first needed, and shows each token to the masker."""

    folder: Path
    secrets: Secrets
    masker: Masker
    logins: Logins
    _file: TokenFile | None = field(default=None, init=False)

    async def open(self, server: ServerConfig, issuer: str | None, origin: str | None = None) -> UserAuth:
        """The handle on an expanded server's tokens. `origin` is where a new login's callback listens."""
        assert server.url
        if self._file is None:
            key = await anyio.to_thread.run_sync(self.secrets.token_key, abandon_on_cancel=True)
            self._file = TokenFile(self.folder, key, self.masker.add)
        oauth = server.oauth
        issuer = oauth.issuer or issuer
        client = (issuer, oauth.client_id, oauth.client_secret) if oauth.client_id and issuer else None
        try:
            return self._file.account(
                server.name, server.url, client=client, issuer=oauth.issuer, scopes=oauth.scopes, origin=origin
            )
        except ValueError as error:
            raise ConfigError(f"servers.{server.name}.oauth is not valid: {error}") from error
