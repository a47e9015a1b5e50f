"""One life of a server, from its start to its stop. One task owns it, so its failure reaches no other server."""

from __future__ import annotations

import itertools
import logging
import math
from collections.abc import Awaitable, Callable

import anyio
import anyio.abc
from mcp.shared.exceptions import MCPError
from mcp_types import INVALID_PARAMS, INVALID_REQUEST, METHOD_NOT_FOUND

from mcpproxy.core.errors import ProxyError
from mcpproxy.core.types import Json
from mcpproxy.protocol.server_link import ServerLink
from mcpproxy.upstream.process import ExitReport

# The pause after a listing doubles from the first to the second while a server keeps announcing changes.
FIRST_PAUSE_SECONDS = 0.02
LONGEST_PAUSE_SECONDS = 1.0
# How long before a modern server's change stream is opened again.
LISTEN_AGAIN_SECONDS = 2.0
SIDE_REQUEST_SECONDS = 5.0
# A dying process gets this long to end by itself, so that its exit code and last words are known.
LOST_SECONDS = 1.0
_REFUSALS = (METHOD_NOT_FOUND, INVALID_PARAMS, INVALID_REQUEST)
logger = logging.getLogger(__name__)


class Session:
    def __init__(self) -> None:
        self.connection: ServerLink | None = None
        """Set once calls may be sent."""
        self.error: ProxyError | None = None
        self.report = ExitReport()
        self.scope = anyio.CancelScope()
        self.ready = anyio.Event()
        """Set when the tools are listed, or the start has failed."""
        self.settled = anyio.Event()
        """Set when all is listed, with the changes that the server announced as it started."""
        self.settled_at = math.inf
        self.listed = anyio.Event()
        """The end of a listing that begins after the latest announced change."""
        self.worth_waiting = True
        """Whether a search should wait for `listed`."""
        self.ended = anyio.Event()
        self.called = False
        """Whether it has had a request from the client, and so may hold state."""
        self.tool_called = False
        self.requests = 0
        self.started_at = anyio.current_time()
        self._lost = False
        self._due = anyio.Event()
        self._due.set()
        self._pause = FIRST_PAUSE_SECONDS
        self._tasks: anyio.abc.TaskGroup | None = None
        self._listening: dict[str, anyio.CancelScope] = {}

    @property
    def usable(self) -> bool:
        closed = self.connection and self.connection.closed
        return not (closed or self._lost or self.error or self.ended.is_set() or self.scope.cancel_called)

    def relist(self, *, announced: bool = True) -> None:
        if self.usable and not self._due.is_set():
            self._due.set()
            self.listed = anyio.Event()
            self.worth_waiting = announced and self._pause < LONGEST_PAUSE_SECONDS

    def lose(self) -> None:
        """Take no more requests, and end once those in flight have their answers."""
        self._lost = True
        self.end_if_lost()

    def end_if_lost(self) -> None:
        if self._lost and not self.requests:
            self.scope.deadline = anyio.current_time() + LOST_SECONDS

    def end(self) -> None:
        for event in (self.ready, self.settled, self.listed, self.ended):
            event.set()

    async def serve(
        self, connection: ServerLink, list_all: Callable[[], Awaitable[None]], on_settled: Callable[[], None]
    ) -> None:
        """Run `list_all` now and after each announced change, until cancelled."""
        async with anyio.create_task_group() as self._tasks:
            kinds = [kind for kind in ("tools", "resources", "prompts") if connection.offers(kind, "listChanged")]
            if connection.modern and kinds:
                self.listen(connection, "", {f"{kind}ListChanged": True for kind in kinds})
            for number in itertools.count(1):
                self._due, listed = anyio.Event(), self.listed
                try:
                    await list_all()
                finally:
                    listed.set()
                if not self.settled.is_set() and (number > 1 or not self._due.is_set()):
                    self.settled_at = anyio.current_time()
                    self.settled.set()
                    on_settled()
                await self._rest()

    async def _rest(self) -> None:
        await anyio.sleep(self._pause)
        self._pause = min(self._pause * 2, LONGEST_PAUSE_SECONDS)
        with anyio.move_on_after(LONGEST_PAUSE_SECONDS):
            await self._due.wait()
            return
        self._pause = FIRST_PAUSE_SECONDS
        await self._due.wait()

    def listen(self, connection: ServerLink, key: str, notifications: Json | None) -> None:
        """Open a modern server's stream of `notifications`, or with None close the one opened under `key`."""
        if old := self._listening.pop(key, None):
            old.cancel()
        if notifications and self._tasks and self.usable:
            self._listening[key] = anyio.CancelScope()
            self._tasks.start_soon(self._keep_listening, connection, notifications, self._listening[key])

    async def _keep_listening(self, connection: ServerLink, notifications: Json, scope: anyio.CancelScope) -> None:
        with scope:
            for attempt in itertools.count():
                opened = anyio.current_time()
                try:
                    await connection.request("subscriptions/listen", {"notifications": notifications})
                except Exception as error:
                    logger.debug("subscriptions/listen failed", exc_info=True)
                    if isinstance(error, MCPError) and error.code in _REFUSALS:
                        return
                brief = anyio.current_time() - opened < LISTEN_AGAIN_SECONDS
                await anyio.sleep(LISTEN_AGAIN_SECONDS * (min(attempt + 1, 15) if brief else 1))
                # A change may have been announced while the stream was closed.
                self.relist(announced=False)


async def try_request(connection: ServerLink, method: str, params: Json) -> None:
    """A request whose failure changes nothing for the calls."""
    with anyio.move_on_after(SIDE_REQUEST_SECONDS):
        try:
            await connection.request(method, params)
        except Exception:
            logger.debug("%s failed", method, exc_info=True)
