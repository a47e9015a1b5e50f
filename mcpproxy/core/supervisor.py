"""Every background task and timer starts here, so that each has an owner and none can end the proxy by failing."""

from __future__ import annotations

import asyncio
import logging
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TypeVarTuple

import anyio
import anyio.abc

Arguments = TypeVarTuple("Arguments")
Timer = asyncio.TimerHandle

logger = logging.getLogger(__name__)


class Supervisor:
    """Runs jobs until its `supervised()` block ends. A job's failure is logged, and reaches no other job."""

    def __init__(self, tasks: anyio.abc.TaskGroup) -> None:
        self._tasks = tasks
        self._timers: weakref.WeakSet[Timer] = weakref.WeakSet()
        self._stopped = False

    def start(self, job: Callable[[*Arguments], Awaitable[object]], *arguments: *Arguments) -> None:
        """Run a job in the background. Once the supervisor has stopped, nothing starts."""

        async def run() -> None:
            try:
                await job(*arguments)
            except Exception:
                logger.exception("The background task %s failed", getattr(job, "__qualname__", job))

        if not self._stopped:
            self._tasks.start_soon(run)

    def later(self, seconds: float, action: Callable[[], object]) -> Timer:
        """Do something quick after a delay, unless the timer is cancelled or the supervisor has stopped."""

        def run() -> None:
            try:
                if not self._stopped:
                    action()
            except Exception:
                logger.exception("The timer for %s failed", getattr(action, "__qualname__", action))

        timer = asyncio.get_running_loop().call_later(seconds, run)
        self._timers.add(timer)
        return timer

    def repeat(self, seconds: float, action: Callable[[], object]) -> None:
        """Do something quick at an interval. One failure does not stop the later turns."""

        def turn() -> None:
            self.later(seconds, turn)
            action()

        self.later(seconds, turn)

    def stop(self) -> None:
        """Cancel every job and timer at once."""
        self._stopped = True
        for timer in list(self._timers):
            timer.cancel()
        self._tasks.cancel_scope.cancel()


@asynccontextmanager
async def supervised() -> AsyncIterator[Supervisor]:
    """At the end of the block its jobs are cancelled and awaited. The block's own error comes out as itself."""
    try:
        async with anyio.create_task_group() as tasks:
            supervisor = Supervisor(tasks)
            try:
                yield supervisor
            finally:
                supervisor.stop()
    except BaseExceptionGroup as group:
        if len(group.exceptions) > 1:
            raise
        error = group.exceptions[0]
        raise error from error.__cause__
