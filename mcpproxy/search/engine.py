"""A whole search, from a request to its answer: rank, choose what to list, and find the suppliers of ids."""

from __future__ import annotations

import re
from collections.abc import Callable

from mcpproxy.core.paths import Paths
from mcpproxy.search.encoders import Models
from mcpproxy.search.hits import TaskResult
from mcpproxy.search.messages import FoundTool, Searchable, SearchAnswer, SearchRequest, TaskAnswer
from mcpproxy.search.needs import Needs
from mcpproxy.search.ranker import Ranker
from mcpproxy.search.task_search import trim

MAX_MORE = 5
MAX_NAMES = 50
# How many candidates the ranker is asked for, beyond any limit.
DEPTH = 12
_NAME = re.compile(r"[\w./-]*\w")


class SearchEngine:
    """Searches one connection's tools. It is synchronous, and several threads may search at once."""

    def __init__(self, paths: Paths, models: Models) -> None:
        self.ranker = Ranker(paths, models)
        self._searchable = Searchable([])
        self._needs = Needs([])

    def use(self, searchable: Searchable) -> None:
        """Take the tools to search, and start embedding those that are new."""
        if searchable is not self._searchable:
            self.ranker.set_tools(searchable.tools)
            self._searchable, self._needs = searchable, Needs(searchable.tools)

    def search(self, request: SearchRequest) -> SearchAnswer:
        tools = self._searchable.tools
        names = frozenset(tool.full_name for tool in tools if tool.server == request.app) if request.app else None
        # A task may be a long list of names.
        longest = min(max(len(task.split()) + task.count(",") for task in request.tasks), MAX_NAMES)
        ranked = self.ranker.rank(request.tasks, names, max(longest, (request.limit or 0) + DEPTH))
        return SearchAnswer(
            ranked.ranking, ranked.note, [self.answer(found, request.limit) for found in ranked.results]
        )

    def answer(self, result: TaskResult, limit: int | None = None) -> TaskAnswer:
        """What to list of a task's candidates."""
        listed = result.hits[:limit] if limit else trim(result).hits
        if only_names := not limit and _only_names(result):
            listed = [hit for hit in result.hits if hit.named]
        tools = [FoundTool(h.tool.full_name, h.scores, h.named, self._needs.of(result.task, h.tool)) for h in listed]
        more = [] if only_names else [hit.tool.full_name for hit in result.hits if hit not in listed][:MAX_MORE]
        best = result.best.full_name if result.best else None
        return TaskAnswer(result.task, result.match, tools, more, best, trimmed=not limit)

    def embed_all(self, progress: Callable[[int, int], None] | None = None) -> None:
        self.ranker.embed_all(progress)

    def close(self) -> None:
        self.ranker.close()


def _only_names(result: TaskResult) -> bool:
    names = {name for hit in result.hits if hit.named for name in (hit.tool.name, hit.tool.full_name)}
    return bool(names) and (result.task.strip() in names or set(_NAME.findall(result.task)) <= names | {"and", "or"})
