"""Telling a frozen hub from a slow one, and killing it, so that its shared servers can start again in the next."""

from __future__ import annotations

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import anyio

from mcpproxy.core.types import Json
from mcpproxy.hub.posts import Post

# How long a silent hub is given when it is suspended, when it uses no CPU time, and when it is busy.
SUSPENDED_SECONDS, STALLED_SECONDS, BUSY_SECONDS = 2, 6, 40
DYING_SECONDS = 5

logger = logging.getLogger(__name__)


@asynccontextmanager
async def killed_if_frozen(post: Post, record: Json) -> AsyncIterator[None]:
    """For a block that a healthy hub ends at once, and a dead one too. Raises TimeoutError if the hub won't die."""

    async def watch() -> None:
        await _kill_when_frozen(post, record)
        tasks.cancel_scope.deadline = anyio.current_time() + DYING_SECONDS

    failure: Exception | None = TimeoutError(f"the last one (process {record['pid']}) neither answers nor ends")
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(watch)
        try:
            yield
            failure = None
        except Exception as error:
            failure = error
        tasks.cancel_scope.cancel()
    if failure:
        raise failure


async def _kill_when_frozen(post: Post, record: Json) -> None:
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
        # Inside a container, the id in the record may be that of some other process.
        if (post.record() or {}).get("key") == record["key"] and "mcpproxy.hub" in hub.cmdline():
            logger.warning("The hub (process %s) does not answer, and is replaced.", hub.pid)
            hub.kill()
