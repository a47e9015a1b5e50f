"""select_tools: hide, rank, cut, and say which apps could not be searched or used."""

from __future__ import annotations

import asyncio
import os
import re
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

import anyio.to_thread

from mcpproxy.core.paths import Paths
from mcpproxy.core.types import Json, Tool, compact
from mcpproxy.gateway.apps import NO_APPS
from mcpproxy.gateway.context import Context
from mcpproxy.gateway.definitions import listing_size
from mcpproxy.gateway.visibility import VisibleTools

if TYPE_CHECKING:
    from mcpproxy.search.hits import Ranked, TaskResult
    from mcpproxy.search.ranker import Ranker

MAX_APPS_NAMED = 8
_STATES = {
    "starting": "is still starting",
    "failed": "is down",
    "needs_authorization": "needs a login or a secret",
    "disabled": "is disabled",
}


class Selector:
    def __init__(self, context: Context, paths: Paths) -> None:
        self._context, self._paths = context, paths
        self._ranker: Ranker | None = None
        self._indexed: VisibleTools | None = None
        self._lock = threading.Lock()
        self._turn = anyio.CapacityLimiter(1)
        self._release_timer: asyncio.TimerHandle | None = None

    async def select(self, arguments: Json, *, explain: bool = False) -> Json:
        from mcpproxy.gateway.select_reply import build_results, check_request

        started, context = time.perf_counter(), self._context
        context.settings.require()
        tasks, limit = check_request(arguments)
        only = context.app(arguments["app"]) if arguments.get("app") else None
        await context.await_catalogs(only)
        view = await context.visibility.all()
        names = (await context.visibility.of(only)).names if only else view.names

        def needs(task: str, tool: Tool) -> Json:
            found = view.needs.of(task, tool)
            return {"needs": found} if found else {}

        def search() -> tuple[Ranked, list[Json]]:
            ranked = self._ranker_for(view).rank(tasks, names, limit)
            return ranked, build_results(ranked, needs)

        ranked, results = await anyio.to_thread.run_sync(search, abandon_on_cancel=True, limiter=self._turn)
        self._release_later()
        missing = self._unsearched([only.config.name] if only else list(context.pool.servers))
        for result, entry in zip(ranked.results, results, strict=True):
            if note := self._note_on_apps(result, missing):
                entry["note"] = f"{note} {entry.get('note', '')}".strip()
            if explain:
                for hit, listed in zip(result.hits, entry["tools"], strict=True):
                    listed["scores"] = hit.scores
        reply: Json = {"query_id": f"q_{os.urandom(4).hex()}", "ranking": ranked.ranking, "results": results}
        settings = context.settings
        notes = [
            ranked.note,
            settings.problem,
            settings.hooks.access_problem,
            None if context.pool.servers else NO_APPS,
        ]
        if down := [f"{app} {_STATES[state]}" for app, state in missing.items() if state != "disabled"]:
            more = f", and {len(down) - MAX_APPS_NAMED} more" if len(down) > MAX_APPS_NAMED else ""
            notes.append(f"Not searched: {', '.join(down[:MAX_APPS_NAMED])}{more}. See list_apps.")
        if any(notes):
            reply["note"] = " ".join(filter(None, notes))
        context.record(
            "search",
            query_id=reply["query_id"],
            tasks=tasks,
            tools=[hit.tool.full_name for result in ranked.results for hit in result.hits],
            match=[result.match for result in ranked.results],
            ms=round((time.perf_counter() - started) * 1000, 1),
            reply_bytes=len(compact(reply).encode()),
            catalog_bytes=view.size,
            listed_bytes=listing_size(context.settings.rules),
        )
        return reply

    async def embed_all(self, progress: Callable[[int, int], None] | None = None) -> None:
        view = await self._context.visibility.all()
        await anyio.to_thread.run_sync(lambda: self._ranker_for(view).embed_all(progress), abandon_on_cancel=True)

    def close(self) -> None:
        if self._release_timer:
            self._release_timer.cancel()
        if self._ranker:
            self._ranker.close()

    def _ranker_for(self, view: VisibleTools) -> Ranker:
        """Runs in a worker thread. The ranker, with numpy and the models, is loaded by the first search."""
        with self._lock:
            if self._ranker is None:
                from mcpproxy.search.ranker import Ranker

                self._ranker = Ranker(self._paths)
            if view is not self._indexed:
                self._ranker.set_tools(view.tools)
                self._indexed = view
            return self._ranker

    def _release_later(self) -> None:
        if self._release_timer:
            self._release_timer.cancel()
        if self._ranker and (seconds := self._context.settings.config.gateway.release_models_seconds):
            loop = asyncio.get_running_loop()
            self._release_timer = loop.call_later(seconds, loop.run_in_executor, None, self._ranker.release)

    def _unsearched(self, apps: list[str]) -> dict[str, str]:
        """The state of each app whose tools are not known or not offered."""
        servers = self._context.pool.servers
        states = {
            app: self._context.status(servers[app])[0]
            for app in apps
            if app in servers and not (servers[app].config.enabled and servers[app].catalog)
        }
        return {app: state for app, state in states.items() if state in _STATES}

    def _note_on_apps(self, result: TaskResult, missing: dict[str, str]) -> str:
        """Name the app that would fit if it could be used, so that the model doesn't settle for a stranger."""
        notes = []
        best = self._context.pool.servers.get(result.best.server) if result.best and result.match != "none" else None
        if best and (state := self._context.status(best))[0] in ("failed", "needs_authorization"):
            notes.append(f"The best tool's app, {best.config.name}, {_STATES[state[0]]}: {state[1][:200]}")
        for app, status in missing.items():
            named = re.search(rf"(?<![a-z0-9]){re.escape(app)}(?![a-z0-9])", result.task, re.IGNORECASE)
            if named or (result.match != "good" and status != "disabled"):
                notes.append(f"App {app} {_STATES[status]}, and may have the tool for this.")
        return " ".join(notes[:3])
