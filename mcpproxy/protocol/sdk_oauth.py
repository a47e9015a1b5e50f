"""The parts of the SDK's OAuth client that logins are built on. Importing this loads its HTTP and crypto libraries."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from mcp.client.oauth import (
    AuthorizationRequest,
    AuthorizationRequiredError,
    Challenge,
    FileOAuthStore,
    OAuthApp,
    OAuthError,
    OAuthUnavailableError,
    PreRegistrationRequiredError,
    RegisteredClient,
    ServerSettings,
    StoredTokens,
    StoreKey,
    UserAuth,
)

from mcpproxy.core.errors import ProxyError
from mcpproxy.core.names import OWN_NAME

__all__ = [
    "AuthorizationRequest",
    "AuthorizationRequiredError",
    "CarriedError",
    "Challenge",
    "OAuthError",
    "OAuthUnavailableError",
    "PreRegistrationRequiredError",
    "TokenFile",
    "UserAuth",
]

_USER = "local"


class CarriedError(OAuthError):
    """Takes our own error through an HTTP transport. Any other base would close the connection, not just the call."""

    def __init__(self, error: ProxyError) -> None:
        super().__init__(error.message)
        self.error = error


class TokenFile(FileOAuthStore):
    """The SDK's encrypted file of tokens. `on_token` gets each one's name and value before it can be sent anywhere."""

    def __init__(self, folder: Path, key: str, on_token: Callable[[str, str], None]) -> None:
        super().__init__(folder, encryption_key=key)
        self._on_token = on_token

    def account(
        self,
        name: str,
        url: str,
        *,
        client: tuple[str, str, str | None] | None = None,
        issuer: str | None = None,
        scopes: Sequence[str] | None = None,
        origin: str | None = None,
    ) -> UserAuth:
        """The handle on one server's tokens. Raises ValueError for settings that are not valid.

        `client` is the issuer, id and secret of a client that was registered by hand. `origin` is where the callback
        of a new login listens. Two names with one URL are two accounts.
        """
        # A registered client belongs to one issuer, so its callback can have a path that is easy to register.
        path = "/callback" if client else "/oauth/{issuer_hash}/callback"
        settings = ServerSettings(
            client=RegisteredClient(issuer=client[0], client_id=client[1], client_secret=client[2]) if client else None,
            issuer=issuer,
            scopes=scopes,
            redirect_uri=origin and origin + path,
            allow_fixed_redirect_uri=client is not None,
        )
        return OAuthApp(OWN_NAME, store=self, server_settings={url: settings}).auth(url, user_id=_USER, account=name)

    async def get(self, key: StoreKey) -> str | None:
        return self._report(key, await super().get(key))

    async def compare_and_set(self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None) -> bool:
        return await super().compare_and_set(key, expected, self._report(key, value), ttl)

    def _report(self, key: StoreKey, value: str | None) -> str | None:
        if value and key.kind == "tokens" and key.context:
            with suppress(ValueError):
                if tokens := StoredTokens.model_validate_json(value).tokens:
                    self._on_token(f"{key.context.account}/access_token", tokens.access_token)
                    self._on_token(f"{key.context.account}/refresh_token", tokens.refresh_token or "")
        return value
