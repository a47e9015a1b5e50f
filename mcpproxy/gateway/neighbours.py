"""What a gateway may know about the user's other windows."""

from __future__ import annotations

from mcpproxy.core.errors import AppUnavailable, OutcomeUnknown, ProxyError, UpstreamError
from mcpproxy.core.types import Json
from mcpproxy.upstream.server import AppStatus


class Neighbours:
    """This base class stands for a connection that knows of no other."""

    async def states(self) -> dict[str, tuple[AppStatus, str]]:
        """The status and detail to show for apps that are idle in this connection, where others know better."""
        return {}

    async def advice(self, app: str, said: str | None) -> str:
        """A sentence about an app's failure, or nothing. `said` is the text of the app's own error, if it gave one."""
        return ""

    async def explain_error(self, app: str, error: ProxyError) -> None:
        """Add to the error's message, if another window may be the cause."""
        if isinstance(error, AppUnavailable | OutcomeUnknown | UpstreamError) and (
            advice := await self.advice(app, error.message if isinstance(error, UpstreamError) else None)
        ):
            error.message += f" {advice}"

    async def notices_for(self, app: str, result: Json) -> list[str]:
        """The same for a tool's own error, which is passed on unchanged."""
        if not result.get("isError"):
            return []
        advice = await self.advice(app, str(result.get("content")))
        return [advice] if advice else []
