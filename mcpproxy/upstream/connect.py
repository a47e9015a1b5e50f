"""From a server's settings to an open connection: the transport, the era, and our error for each failure."""

from __future__ import annotations

import logging
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

import anyio
from mcp.shared.exceptions import ConnectionClosedError, MCPError

from mcpproxy.core.errors import AppUnavailable, ProxyError
from mcpproxy.protocol.client import Client
from mcpproxy.protocol.server_link import ServerLink
from mcpproxy.stores.config.model import ServerConfig
from mcpproxy.upstream.credentials import Credentials
from mcpproxy.upstream.process import ExitReport, run_server
from mcpproxy.upstream.reaper import Watchdog
from mcpproxy.upstream.relay import Relay

logger = logging.getLogger(__name__)


class StartTimeout(AppUnavailable):
    """The handshake got no answer."""


@dataclass
class Connector:
    client: Client
    credentials: Credentials
    watchdog: Watchdog

    async def run(
        self,
        server: ServerConfig,
        relay: Relay,
        report: ExitReport,
        work: Callable[[ServerLink], Awaitable[None]],
        *,
        legacy_only: bool,
    ) -> None:
        """Connect, and run `work` until cancelled or until the server goes away. Raises ProxyError.

        The client's own era is tried first, so that a server which speaks both behaves as it would without us.
        """
        resolved = await self.credentials.resolve(server)
        modern_first = server.protocol == "modern" or (
            server.protocol == "auto" and self.client.modern and not legacy_only
        )
        # Each way is (SSE, modern first). The probe kills some old servers, which get a second start without it.
        ways = [(True, False)] if server.transport == "sse" else [(False, modern_first)]
        if server.command and modern_first and server.protocol == "auto":
            ways.append((False, False))
        if server.url and server.transport == "auto":
            ways.append((True, False))
        first: ProxyError | None = None
        for sse, probe in ways:
            report.clear()
            attempt = _Attempt(relay, work, probe, legacy_only or (first is not None))
            try:
                return await attempt.run(self._streams(resolved, report, sse), self.client, server)
            except Exception as failure:
                cause = _leaf(failure)
                error = self.translate(server, cause) or AppUnavailable(_describe(cause, report))
                if attempt.opened or not isinstance(cause, MCPError):
                    # When the SSE fallback merely fails too, the first failure says more.
                    raise (
                        first if first and sse and type(error) in (AppUnavailable, StartTimeout) else error
                    ) from failure
                first = error
        assert first
        raise first

    def translate(self, server: ServerConfig, error: BaseException) -> ProxyError | None:
        if isinstance(error, ProxyError):
            return error
        if server.url:
            from mcpproxy.protocol.http import HttpFailure

            return error.error if isinstance(error, HttpFailure) else self.credentials.translate(server, error)
        return None

    @asynccontextmanager
    async def _streams(self, server: ServerConfig, report: ExitReport, sse: bool) -> AsyncIterator[Any]:
        if server.command:
            async with run_server(server, self.watchdog, report) as channel:
                yield channel, channel
        else:
            from mcpproxy.protocol.http import connect_remote

            async with connect_remote(
                server.url or "", server.headers, self.credentials.auth(server), sse=sse
            ) as streams:
                yield streams


@dataclass
class _Attempt:
    relay: Relay
    work: Callable[[ServerLink], Awaitable[None]]
    probe: bool
    legacy_only: bool
    opened: bool = False

    async def run(self, streams: Any, client: Client, server: ServerConfig) -> None:
        with anyio.move_on_after(server.start_timeout_seconds) as limit:
            async with streams as (read, write), anyio.create_task_group() as tasks:
                connection = ServerLink(read, write, client)
                await tasks.start(connection.run, self.relay)
                await connection.open(server.start_timeout_seconds, modern_first=self.probe)
                connection.legacy_only = not connection.modern and (connection.legacy_only or self.legacy_only)
                self.opened, limit.deadline = True, math.inf
                await self.work(connection)
        if limit.cancelled_caught:
            raise StartTimeout(
                f"It did not answer within {server.start_timeout_seconds:g} seconds of its start. "
                "If it is only slow, raise start_timeout_seconds."
            )


def _leaf(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def _describe(error: BaseException, report: ExitReport) -> str:
    if isinstance(error, ConnectionClosedError):
        return f"It {report.cause or 'closed the connection'}."
    if isinstance(error, MCPError):
        reason = error.message[:300].rstrip(".")
        return f"It refused the handshake: {reason}. Check that the command or URL is an MCP server's."
    logger.debug("A connection failed", exc_info=error)
    return f"The connection failed: {type(error).__name__}: {str(error).partition(chr(10))[0][:300]}"
