"""The edge at which secrets are masked: each message of a server, whole, before anything else sees it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mcpproxy.core.masking import Masker
from mcpproxy.core.offload import offload_if_large
from mcpproxy.core.types import Json
from mcpproxy.upstream.known_secrets import KnownSecrets

# These go back to the server and never on to the client, so a mask would only break them.
_HANDED_BACK = ("nextCursor", "requestState")


@dataclass(frozen=True)
class SecretScreen:
    """Masks one server's messages. Its errors are masked even when its results are not."""

    masker: Masker
    known: KnownSecrets
    masks_results: Callable[[], bool]

    async def content(self, body: Json) -> Json:
        if not self.masks_results():
            return body
        await self.known.wait()
        if not self.masker.masks_results():
            return body
        masked = await offload_if_large(body, self.masker.result, body)
        return masked if masked is body else masked | {key: body[key] for key in _HANDED_BACK if key in body}

    async def error(self, parts: list[Any]) -> list[Any]:
        await self.known.wait()
        return await offload_if_large(parts, self.masker.diagnostic, parts)
