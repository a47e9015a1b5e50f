"""How the gateway ranks, without blocking its event loop. numpy and the models are loaded by the first search."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Protocol

import anyio
import anyio.to_thread

from mcpproxy.core.paths import Paths
from mcpproxy.core.supervisor import Supervisor, Timer
from mcpproxy.core.types import Tool

if TYPE_CHECKING:
    from mcpproxy.search.encoders import Models
    from mcpproxy.search.hits import Ranked
    from mcpproxy.search.ranker import Ranker

Progress = Callable[[int, int], None]


class Searcher(Protocol):
    """Ranks for one connection. `tools` is all that it may see, and is the same object until that changes."""

    async def rank(
        self, tools: Sequence[Tool], tasks: Sequence[str], names: frozenset[str], limit: int | None
    ) -> Ranked:
        """Rank those of `tools` whose full names are in `names`."""

    async def embed_all(self, tools: Sequence[Tool], progress: Progress | None) -> None:
        """Return when every tool has a vector, or at once without models."""

    def release_after(self, seconds: float) -> None:
        """Free the models unless another search comes within this time. With 0, keep them."""

    def close(self) -> None: ...


class SharedModels:
    """The one copy of the models that all the searchers of a runtime use."""

    def __init__(self, paths: Paths, supervisor: Supervisor) -> None:
        self._paths, self._supervisor = paths, supervisor
        self._models: Models | None = None
        self._lock = threading.Lock()
        self._release_timer: Timer | None = None

    def searcher(self) -> Searcher:
        return LocalSearcher(self)

    def new_ranker(self) -> Ranker:
        """It imports numpy, so call it in a worker thread."""
        from mcpproxy.search.encoders import Models
        from mcpproxy.search.ranker import Ranker

        with self._lock:
            self._models = self._models or Models(self._paths.models)
            return Ranker(self._paths, self._models)

    def release_after(self, seconds: float) -> None:
        if self._release_timer:
            self._release_timer.cancel()
        if (models := self._models) and seconds:
            start = self._supervisor.start
            self._release_timer = self._supervisor.later(
                seconds, lambda: start(anyio.to_thread.run_sync, models.release)
            )

    def close(self) -> None:
        if self._models:
            self._models.release()


class LocalSearcher:
    """Ranks in this process, one search at a time, over an index of its own connection's tools."""

    def __init__(self, models: SharedModels) -> None:
        self._models = models
        self._ranker: Ranker | None = None
        self._indexed: Sequence[Tool] | None = None
        self._lock = threading.Lock()
        self._turn = anyio.CapacityLimiter(1)

    async def rank(
        self, tools: Sequence[Tool], tasks: Sequence[str], names: frozenset[str], limit: int | None
    ) -> Ranked:
        return await anyio.to_thread.run_sync(
            lambda: self._ranker_for(tools).rank(tasks, names, limit), abandon_on_cancel=True, limiter=self._turn
        )

    async def embed_all(self, tools: Sequence[Tool], progress: Progress | None) -> None:
        await anyio.to_thread.run_sync(lambda: self._ranker_for(tools).embed_all(progress), abandon_on_cancel=True)

    def release_after(self, seconds: float) -> None:
        self._models.release_after(seconds)

    def close(self) -> None:
        if self._ranker:
            self._ranker.close()

    def _ranker_for(self, tools: Sequence[Tool]) -> Ranker:
        with self._lock:
            self._ranker = self._ranker or self._models.new_ranker()
            if tools is not self._indexed:
                self._ranker.set_tools(tools)
                self._indexed = tools
            return self._ranker
