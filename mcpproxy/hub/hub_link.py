"""A window's way to the hub: finding it, starting it, and replacing one that has frozen."""

from __future__ import annotations

import logging
import subprocess
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

import anyio

from mcpproxy.core.errors import AppUnavailable
from mcpproxy.core.paths import Paths
from mcpproxy.core.supervisor import Supervisor
from mcpproxy.core.types import Json
from mcpproxy.hub.build import build_id
from mcpproxy.hub.channel import Answerer, Channel
from mcpproxy.hub.endpoint import Pipe, dial
from mcpproxy.hub.posts import Post, Posts
from mcpproxy.protocol.rpc import PeerClosed

POLL_SECONDS = 0.01
START_SECONDS = 20.0
# A window that has taken this long to start the hub may be frozen, so the next one stops waiting for it.
TURN_SECONDS = 5.0
# After the hub could not be started, nobody waits for another try this soon.
RETRY_SECONDS = 10.0
PING_SECONDS = 2.0
# How long a silent hub is given when it is suspended, when it uses no CPU time, and when it is busy.
SUSPENDED_SECONDS, STALLED_SECONDS, BUSY_SECONDS = 2, 6, 40

logger = logging.getLogger(__name__)


class HubUnavailable(AppUnavailable):
    """No hub runs, and none could be started."""


class HubLink:
    """One connection's link. Nothing happens before its first use."""

    def __init__(self, paths: Paths, supervisor: Supervisor) -> None:
        self._paths, self._supervisor = paths, supervisor
        self._channel: Channel | None = None
        self._hub: Json = {}
        self._connecting = anyio.Lock()
        self._watchers = 0
        self._pinging = False
        self._spawned: subprocess.Popen[bytes] | None = None
        self._failure, self._retry_at = "", 0.0

    async def channel(self, *, start: bool = True) -> Channel:
        """The channel for our own requests. Raises HubUnavailable."""
        async with self._connecting:
            if not self._channel or self._channel.closed:
                self._channel = Channel(await self._connect(start))
                self._supervisor.start(self._channel.run, Answerer())
            return self._channel

    async def new_pipe(self) -> Pipe:
        """Another connection, for one shared server. Raises HubUnavailable."""
        await self.channel()
        async with self._connecting:
            return await self._connect(start=True)

    def notify(self, method: str, params: Json) -> None:
        """Tell the hub something, if this link is open."""
        if self._channel:
            self._channel.notify(method, params)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Ping the hub while something depends on it. An idle window sends nothing."""
        self._watchers += 1
        if not self._pinging:
            self._pinging = True
            self._supervisor.start(self._ping)
        try:
            yield
        finally:
            self._watchers -= 1

    def close(self) -> None:
        if self._channel:
            self._channel.close()
        if self._spawned:
            self._spawned.poll()

    async def _ping(self) -> None:
        try:
            while self._watchers:
                await anyio.sleep(PING_SECONDS)
                with suppress(PeerClosed, HubUnavailable, OSError):
                    channel = await self.channel(start=False)
                    async with _killed_if_stuck(Posts.of(self._paths).post("hub", build_id()), self._hub):
                        await channel.request("ping")
        finally:
            self._pinging = False

    async def _connect(self, start: bool) -> Pipe:
        try:
            posts = Posts.of(self._paths)
            if pipe := await self._try(posts):
                return pipe
            if not start:
                raise HubUnavailable("No hub is running.")
            if anyio.current_time() < self._retry_at:
                raise HubUnavailable(self._failure)
            return await self._start(posts)
        except OSError as error:
            self._failure = f"The hub could not be started: {error}."
            self._retry_at = anyio.current_time() + RETRY_SECONDS
            logger.warning("%s", self._failure)
            raise HubUnavailable(self._failure) from error

    async def _try(self, posts: Posts) -> Pipe | None:
        post = posts.post("hub", build_id())
        if record := post.record():
            async with _killed_if_stuck(post, record):
                with suppress(OSError):
                    pipe = await dial(record)
                    self._hub = record
                    return pipe
        return None

    async def _start(self, posts: Posts) -> Pipe:
        """Of many windows, one starts the hub and the others find it. A second hub would leave at once."""
        turn, began = posts.post("start", build_id()), anyio.current_time()
        try:
            while not turn.try_hold() and anyio.current_time() < began + TURN_SECONDS:
                await anyio.sleep(5 * POLL_SECONDS)
                if pipe := await self._try(posts):
                    return pipe
            # A hub that was leaving or dying may still hold the post, and then the first new one gives up.
            for _ in range(3):
                if pipe := await self._try(posts) or await self._spawn(posts, began + START_SECONDS):
                    return pipe
            raise ChildProcessError("it exited at once. If mcpproxy was upgraded, restart this window")
        finally:
            turn.close()

    async def _spawn(self, posts: Posts, deadline: float) -> Pipe | None:
        """None if the new process has given up."""
        from mcpproxy.hub.spawning import spawn_hub

        self._spawned = process = spawn_hub(self._paths, posts)
        while not (pipe := await self._try(posts)) and not process.poll():
            if anyio.current_time() > deadline:
                raise TimeoutError(f"it did not answer in {START_SECONDS:g} seconds")
            await anyio.sleep(POLL_SECONDS)
        self._supervisor.later(1, process.poll)
        return pipe


@asynccontextmanager
async def _killed_if_stuck(post: Post, record: Json) -> AsyncIterator[None]:
    """For a block that a healthy hub ends at once, and that a dead one ends with an error."""
    failure: Exception | None = None
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(_kill_when_stuck, post, record)
        try:
            yield
        except Exception as error:
            failure = error
        tasks.cancel_scope.cancel()
    if failure:
        raise failure


async def _kill_when_stuck(post: Post, record: Json) -> None:
    """It counts its own wakings and not the clock, so a laptop that has slept does not find its hub overdue."""
    await anyio.sleep(1)
    import psutil

    with suppress(psutil.Error, OSError):
        hub, used, stalled = psutil.Process(record["pid"]), 0.0, 0
        for waited in range(2, BUSY_SECONDS):
            await anyio.sleep(1)
            before, used, state = used, sum(hub.cpu_times()[:2]), hub.status()
            stalled = stalled + 1 if used == before and state != psutil.STATUS_DISK_SLEEP else 0
            if stalled >= STALLED_SECONDS or (state == psutil.STATUS_STOPPED and waited >= SUSPENDED_SECONDS):
                break
        # While it holds the post, the process id is still the hub's.
        if (post.record() or {}).get("key") == record["key"]:
            logger.warning("The hub (process %s) does not answer, and is replaced.", hub.pid)
            hub.kill()
