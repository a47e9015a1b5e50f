"""select_tools: hide, rank, cut, and say which apps could not be searched or used."""

from __future__ import annotations

import os
import re
import time

import anyio.to_thread

from mcpproxy.core.types import Json, compact
from mcpproxy.gateway.apps import NO_APPS
from mcpproxy.gateway.context import Context
from mcpproxy.gateway.definitions import listing_size
from mcpproxy.gateway.replies import SelectReply
from mcpproxy.search.hits import TaskResult
from mcpproxy.search.searcher import Progress, Searcher

MAX_APPS_NAMED = 8
_STATES = {
    "starting": "is still starting",
    "failed": "is down",
    "needs_authorization": "needs a login or a secret",
    "disabled": "is disabled",
}


class Selector:
    """Answers select_tools for one connection."""

    def __init__(self, context: Context, searcher: Searcher) -> None:
        self._context, self._searcher = context, searcher

    async def select(self, arguments: Json, *, explain: bool = False) -> SelectReply:
        from mcpproxy.gateway.select_reply import build_results, check_request

        started, context = time.perf_counter(), self._context
        context.settings.require()
        tasks, limit = check_request(arguments)
        only = context.app(arguments["app"]) if arguments.get("app") else None
        await context.await_catalogs(only)
        visible = await context.visibility.all()
        names = (await context.visibility.of(only)).names if only else visible.names
        ranked = await self._searcher.rank(visible.tools, tasks, names, limit)
        self._searcher.release_after(context.settings.config.gateway.release_models_seconds)
        results = await anyio.to_thread.run_sync(build_results, ranked, visible.needs.of)
        missing = self._unsearched([only.config.name] if only else list(context.pool.servers))
        for result, entry in zip(ranked.results, results, strict=True):
            if notes := self._notes_on_apps(result, missing):
                entry["note"] = " ".join([*notes.values(), entry.get("note", "")]).strip()
                entry["unavailable"] = list(notes)
            if explain:
                for hit, listed in zip(result.hits, entry["tools"], strict=True):
                    listed["scores"] = hit.scores
        reply = SelectReply(query_id=f"q_{os.urandom(4).hex()}", ranking=ranked.ranking, results=results)
        if note := " ".join(filter(None, [ranked.note, *self._notes_on_state(missing)])):
            reply["note"] = note
        context.record(
            {
                "kind": "search",
                "query_id": reply["query_id"],
                "tasks": tasks,
                "tools": [hit.tool.full_name for result in ranked.results for hit in result.hits],
                "match": [result.match for result in ranked.results],
                "ms": round((time.perf_counter() - started) * 1000, 1),
                "reply_bytes": len(compact(reply).encode()),
                "catalog_bytes": visible.size,
                "listed_bytes": listing_size(context.settings.rules),
            }
        )
        return reply

    async def embed_all(self, progress: Progress | None = None) -> None:
        await self._searcher.embed_all((await self._context.visibility.all()).tools, progress)

    def _notes_on_state(self, missing: dict[str, str]) -> list[str | None]:
        settings = self._context.settings
        notes = [settings.problem, settings.hooks.access_problem, None if self._context.pool.servers else NO_APPS]
        if down := [f"{app} {_STATES[state]}" for app, state in missing.items() if state != "disabled"]:
            more = f", and {len(down) - MAX_APPS_NAMED} more" if len(down) > MAX_APPS_NAMED else ""
            notes.append(f"Not searched: {', '.join(down[:MAX_APPS_NAMED])}{more}. See list_apps.")
        return notes

    def _unsearched(self, apps: list[str]) -> dict[str, str]:
        """The state of each app whose tools are not known or not offered."""
        servers = self._context.pool.servers
        states = {
            app: self._context.pool.status(servers[app])[0]
            for app in apps
            if app in servers and not (servers[app].config.enabled and servers[app].catalog)
        }
        return {app: state for app, state in states.items() if state in _STATES}

    def _notes_on_apps(self, result: TaskResult, missing: dict[str, str]) -> dict[str, str]:
        """Name the app that would fit if it could be used, so that the model doesn't settle for a stranger."""
        notes = {}
        best = self._context.pool.servers.get(result.best.server) if result.best and result.match != "none" else None
        if best and (state := self._context.pool.status(best))[0] in ("failed", "needs_authorization"):
            notes[best.config.name] = f"The best tool's app, {best.config.name}, {_STATES[state[0]]}: {state[1][:200]}"
        for app, status in missing.items():
            named = re.search(rf"(?<![a-z0-9]){re.escape(app)}(?![a-z0-9])", result.task, re.IGNORECASE)
            if named or (result.match != "good" and status != "disabled"):
                notes[app] = f"App {app} {_STATES[status]}, and may have the tool for this."
        return dict(list(notes.items())[:3])
