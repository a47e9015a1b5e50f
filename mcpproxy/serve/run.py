"""`serve`, from the first byte to a stop that leaves no server behind."""

from __future__ import annotations

import signal
import sys

import anyio

from mcpproxy.core.paths import Paths
from mcpproxy.gateway.settings import Options
from mcpproxy.runtime import open_app
from mcpproxy.serve.router import RequestRouter
from mcpproxy.serve.stdio import Stdio
from mcpproxy.serve.stdio_client import StdioClient

FLUSH_SECONDS = 1.0


async def serve(paths: Paths, options: Options) -> None:
    """Return once the client has closed stdin or a signal has come, and every server is stopped."""
    if sys.platform == "win32":
        # Importing numpy there can hang while another thread is blocked reading a pipe.
        import numpy  # noqa: F401
    stdio = Stdio()
    client = StdioClient(stdio)
    serving = anyio.CancelScope()
    async with anyio.create_task_group() as signals:
        signals.start_soon(_cancel_on_signal, serving)
        async with open_app(paths, options, client) as app:
            face = RequestRouter(app, client)
            with serving:
                await client.dispatcher.run(face.on_request, face.on_notification)
        await stdio.flush(FLUSH_SECONDS)
        signals.cancel_scope.cancel()


async def _cancel_on_signal(scope: anyio.CancelScope) -> None:
    if sys.platform != "win32":
        with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
            async for _ in signals:
                scope.cancel()
