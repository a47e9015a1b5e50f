"""`serve`, from the first byte to a stop that leaves no server behind."""

from __future__ import annotations

import gc
import signal
import sys

import anyio

from mcpproxy.core import logs
from mcpproxy.core.paths import Paths
from mcpproxy.core.supervisor import supervised
from mcpproxy.gateway.settings import Options
from mcpproxy.runtime import open_runtime
from mcpproxy.serve.pings import PingFilter
from mcpproxy.serve.router import RequestRouter
from mcpproxy.serve.stdio import Stdio
from mcpproxy.serve.stdio_client import StdioClient

FLUSH_SECONDS = 1.0
# Beside a busy worker thread, the event loop waits this long after each system call. Python's own is five times that.
SWITCH_SECONDS = 0.001


async def serve(paths: Paths, options: Options) -> None:
    """Return once the client has closed stdin or a signal has come, and every server is stopped."""
    if sys.platform == "win32":
        # Importing numpy there can hang while another thread is blocked reading a pipe.
        import numpy  # noqa: F401
    sys.setswitchinterval(SWITCH_SECONDS)
    # A full collection stops every thread, and most of its time would go to the modules, which never become garbage.
    gc.freeze()
    stdio = Stdio()
    client = StdioClient(stdio)
    serving = anyio.CancelScope()
    async with supervised() as supervisor:
        supervisor.start(_cancel_on_signal, serving)
        async with open_runtime(paths) as runtime:
            with logs.attached(paths, runtime.masker.diagnostic, to_stderr=True):
                async with runtime.connect(client, options) as connection:
                    router = RequestRouter(connection, client)
                    stdio.filter = PingFilter(router.answer_ping, stdio.post)
                    with serving:
                        await client.peer.run(router)
        await stdio.flush(FLUSH_SECONDS)


async def _cancel_on_signal(scope: anyio.CancelScope) -> None:
    if sys.platform != "win32":
        with anyio.open_signal_receiver(signal.SIGTERM, signal.SIGINT, signal.SIGHUP) as signals:
            async for _ in signals:
                scope.cancel()
