"""Ranking inside the hub. Windows that see the same tools share an index, and no window waits for another's search."""

from __future__ import annotations

import dataclasses
from functools import partial
from pathlib import Path

import anyio
import anyio.to_thread

from mcpproxy.core.paths import Paths
from mcpproxy.core.supervisor import Supervisor
from mcpproxy.core.types import Json
from mcpproxy.search.messages import Searchable, SearchAnswer, SearchRequest
from mcpproxy.search.searcher import Searcher, SharedModels

# A searcher takes one search at a time. Waiting this long for it is cheaper than indexing the tools once more.
PATIENCE_SECONDS = 0.3
# How long a second index of the same tools is kept after its last search.
SPARE_SECONDS = 5.0


class Shelf:
    """The searchers of one exact set of tools. There is one, except while searches overlap."""

    def __init__(self, desk: SearchDesk, key: str, models: SharedModels, searchable: Searchable) -> None:
        self._desk, self.key, self.models, self.searchable = desk, key, models, searchable
        self.users = 0
        self._idle = [models.searcher()]
        self._free = anyio.Semaphore(1)
        self._last_used = 0.0

    async def search(self, request: SearchRequest) -> SearchAnswer:
        searcher = await self._take()
        try:
            # A search that its window has cancelled still occupies its searcher.
            with anyio.CancelScope(shield=True):
                answer = await searcher.search(self.searchable, request)
        finally:
            self._idle.append(searcher)
            self._free.release()
            self._last_used = anyio.current_time()
            if len(self._idle) > 1:
                self._desk.supervisor.later(SPARE_SECONDS, self._drop_spares)
        return answer

    def close(self) -> None:
        for searcher in self._idle:
            self._desk.discard(searcher)

    async def _take(self) -> Searcher:
        with anyio.move_on_after(PATIENCE_SECONDS):
            await self._free.acquire()
            return self._idle.pop()
        return self.models.searcher()

    def _drop_spares(self) -> None:
        if self.users and anyio.current_time() - self._last_used >= SPARE_SECONDS - 0.1:
            while self._free.value > 1:
                self._free.acquire_nowait()
                self._desk.discard(self._idle.pop(0))


class SearchDesk:
    """The models, loaded once for each place that windows keep them in, and the shelves that are in use."""

    def __init__(self, supervisor: Supervisor) -> None:
        self.supervisor = supervisor
        self.shelves: dict[str, Shelf] = {}
        self._models: dict[Paths, SharedModels] = {}

    def models(self, places: list[str]) -> SharedModels:
        paths = Paths(*map(Path, places))
        if paths not in self._models:
            self._models[paths] = SharedModels(paths, self.supervisor)
            # They load while the window sends its tools and those are indexed.
            self.supervisor.start(partial(anyio.to_thread.run_sync, self._models[paths].warm, abandon_on_cancel=True))
        return self._models[paths]

    def discard(self, searcher: Searcher) -> None:
        """Closing waits for the indexing thread, so it happens off the event loop."""
        self.supervisor.start(anyio.to_thread.run_sync, searcher.close)


class Seat:
    """One window's place at the desk. Its searches take turns, as they would in its own process."""

    def __init__(self, desk: SearchDesk) -> None:
        self._desk = desk
        self._shelf: Shelf | None = None
        self._turn = anyio.Lock()

    async def search(self, params: Json) -> Json:
        """`key` is a hash of the window's paths and tools. The tools themselves are asked for if it is new."""
        async with self._turn:
            if not (shelf := self._move_to(params)):
                return {}
            return dataclasses.asdict(await shelf.search(SearchRequest.from_json(params["request"])))

    def release_after(self, seconds: float) -> None:
        if self._shelf:
            self._shelf.models.release_after(seconds)

    def leave(self) -> None:
        shelf, self._shelf = self._shelf, None
        if shelf:
            shelf.users -= 1
            if not shelf.users:
                del self._desk.shelves[shelf.key]
                shelf.close()

    def _move_to(self, params: Json) -> Shelf | None:
        key, shelves, old = params["key"], self._desk.shelves, self._shelf
        if key not in shelves:
            models = self._desk.models(params["paths"])
            if "searchable" not in params:
                return None
            searchable = Searchable.from_json(params.pop("searchable"))
            if old and old.users == 1:
                # Nobody else needs the old tools, so what is known of those that stay is kept.
                del shelves[old.key]
                old.key, old.searchable, shelves[key] = key, searchable, old
            else:
                shelves[key] = Shelf(self._desk, key, models, searchable)
        if shelves[key] is not old:
            self.leave()
            self._shelf = shelves[key]
            self._shelf.users += 1
        return self._shelf
