"""One open connection to a server, in either protocol era. Messages pass as JSON, unvalidated and whole."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import anyio
import anyio.abc
from mcp.shared import inbound
from mcp.shared.dispatcher import CallOptions
from mcp.shared.exceptions import ConnectionClosedError, MCPError
from mcp.shared.jsonrpc_dispatcher import JSONRPCDispatcher
from mcp_types.version import LATEST_HANDSHAKE_VERSION, LATEST_MODERN_VERSION

from mcpproxy import __version__
from mcpproxy.core.errors import AppUnavailable
from mcpproxy.core.names import OWN_NAME
from mcpproxy.core.types import Json
from mcpproxy.protocol import wire
from mcpproxy.protocol.client import Client
from mcpproxy.upstream.relay import Relay

# How long a server may ignore `server/discover` before it also gets `initialize`. Claude Code waits as long.
PROBE_SECONDS = 3.0
OWN_INFO = {"name": OWN_NAME, "version": __version__}


class NotSent(AppUnavailable):
    """The server certainly did not get the request, so it may go to a new connection."""


class _Incoming:
    """A read stream that reports its end before the dispatcher fails the requests in flight."""

    def __init__(self, stream: Any, on_end: Callable[[], None]) -> None:
        self._stream, self._on_end = stream, on_end

    def __aiter__(self) -> Any:
        return aiter(self._stream)

    async def __aenter__(self) -> None:
        await self._stream.__aenter__()

    async def __aexit__(self, kind: object, *details: object) -> None:
        if kind is None:
            self._on_end()
        await self._stream.__aexit__(kind, *details)


class ServerLink:
    def __init__(self, read: Any, write: Any, client: Client) -> None:
        incoming: Any = _Incoming(read, self._close)
        self._dispatcher: JSONRPCDispatcher[Any] = JSONRPCDispatcher(incoming, write)
        self._client = client
        self.closed = False
        self.on_closed: Callable[[], None] = lambda: None
        self.modern = False
        self.version = ""
        self.hello: Json = {}
        """The server's answer to the handshake."""
        self.legacy_only = False

    @property
    def capabilities(self) -> Json:
        value = self.hello.get("capabilities")
        return value if isinstance(value, dict) else {}

    def offers(self, capability: str, feature: str) -> bool:
        features = self.capabilities.get(capability)
        return isinstance(features, dict) and features.get(feature) is True

    async def run(self, relay: Relay, task_status: anyio.abc.TaskStatus[None]) -> None:
        """Take the server's messages until it goes away, and then raise."""
        await self._dispatcher.run(relay.on_request, _ignore, relay.on_notification, task_status=task_status)
        raise ConnectionClosedError(0, "Connection closed")

    def _close(self) -> None:
        self.closed = True
        self.on_closed()

    async def open(self, seconds: float, *, modern_first: bool) -> None:
        """Shake hands in the preferred era, else in the other."""
        if modern_first:
            await self._probe(min(PROBE_SECONDS, seconds / 2))
        else:
            try:
                await self._initialize()
            except ConnectionClosedError:
                raise
            except MCPError:
                if not await self._discover():
                    raise
        if not self.modern:
            # A server that turns down the version asked for, for an older one, cannot know a newer one.
            self.legacy_only = modern_first or self.version < self._legacy_version()
            await self.notify("notifications/initialized")

    async def request(self, method: str, params: Json | None = None, input_schema: Json | None = None) -> Json:
        if not self.modern:
            return await self._dispatcher.send_raw_request(method, params, self._options())
        params = self._in_envelope(params or {})
        options = self._options(method)
        if isinstance(name := params.get(inbound.NAME_BEARING_METHODS.get(method, "")), str):
            options["headers"][inbound.MCP_NAME_HEADER] = inbound.encode_header_value(name)
        if input_schema and not inbound.find_invalid_x_mcp_header(input_schema):
            options["headers"] |= inbound.mcp_param_headers(inbound.x_mcp_header_map(input_schema), params["arguments"])
        return await self._dispatcher.send_raw_request(method, params, options)

    async def notify(self, method: str) -> None:
        await self._dispatcher.notify(method, None, self._options())

    def _options(self, modern_method: str | None = None) -> CallOptions:
        headers = {inbound.MCP_PROTOCOL_VERSION_HEADER: LATEST_MODERN_VERSION if modern_method else self.version}
        if modern_method:
            headers[inbound.MCP_METHOD_HEADER] = modern_method
        return {"headers": headers}

    def _in_envelope(self, params: Json) -> Json:
        envelope = {
            wire.PROTOCOL_VERSION: LATEST_MODERN_VERSION,
            wire.CLIENT_INFO: OWN_INFO,
            wire.CLIENT_CAPABILITIES: self._client.capabilities,
        }
        return {**params, "_meta": {**wire.meta_of(params), **envelope}}

    def _legacy_version(self) -> str:
        return LATEST_HANDSHAKE_VERSION if self._client.modern else self._client.version

    async def _initialize(self) -> None:
        wanted = self._legacy_version()
        params = {"protocolVersion": wanted, "capabilities": self._client.capabilities, "clientInfo": OWN_INFO}
        hello = await self._dispatcher.send_raw_request("initialize", params, {"cancel_on_abandon": False})
        self.hello, self.modern, self.version = hello, False, str(hello.get("protocolVersion") or wanted)

    async def _discover(self) -> bool:
        options: CallOptions = {**self._options("server/discover"), "cancel_on_abandon": False}
        try:
            hello = await self._dispatcher.send_raw_request("server/discover", self._in_envelope({}), options)
        except ConnectionClosedError:
            raise
        except MCPError:
            return False
        versions = hello.get("supportedVersions")
        if not self.hello and isinstance(versions, list) and LATEST_MODERN_VERSION in versions:
            self.hello, self.modern, self.version = hello, True, LATEST_MODERN_VERSION
        return self.modern

    async def _probe(self, patience: float) -> None:
        """A silent server is either slow or legacy, so the probe stays open while `initialize` is tried."""
        answered = anyio.Event()
        refusal: MCPError | None = None

        async def discover() -> None:
            if await self._discover():
                tasks.cancel_scope.cancel()
            answered.set()

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(discover)
            with anyio.move_on_after(patience):
                await answered.wait()
            try:
                await self._initialize()
            except MCPError as error:
                refusal = error
                with anyio.move_on_after(patience):
                    await answered.wait()
            tasks.cancel_scope.cancel()
        if refusal and not self.hello:
            raise refusal


async def _ignore(*notification: object) -> None:
    """The relay has already taken every notification."""
