"""The tools that one connection may see, and the first-stage evidence for each. Hidden tools are not in it at all."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mcpproxy.core.types import Tool
from mcpproxy.search import query
from mcpproxy.search.encoders import Floats
from mcpproxy.search.index import Index
from mcpproxy.search.lexical import Fields, Keywords, Vocabulary

_NAME_LIKE = re.compile(r"[\w./-]*\w")
_NOT_PROSE = re.compile(r"_|[a-z][A-Z]")
_JOINERS = frozenset({"and", "or"})


@dataclass(frozen=True)
class Mentions:
    """Tools whose names are in a task; one list of rows for each name, since servers can share one."""

    certain: list[list[int]]
    possible: list[list[int]]


@dataclass(frozen=True)
class Evidence:
    """Each tool's keyword and embedding scores for one text."""

    keyword: Floats
    cosine: Floats | None


@dataclass(frozen=True)
class TaskEvidence:
    """All that the first stage knows about one task."""

    whole: Evidence
    steps: list[Evidence]
    files: list[Evidence]
    """For reading or writing each file that the task names."""
    named_apps: Floats
    mentions: Mentions


class SearchScope:
    """The tools that one search may return, with their keyword index."""

    def __init__(
        self, index: Index, visible: frozenset[str] | None, vocabulary: Vocabulary, fields: Callable[[Tool], Fields]
    ) -> None:
        self._index = index
        self._rows = np.flatnonzero([visible is None or tool.full_name in visible for tool in index.tools])
        self.tools = [index.tools[row] for row in self._rows]
        numbers: dict[str, int] = {}
        self.servers = np.array([numbers.setdefault(tool.server, len(numbers)) for tool in self.tools], np.intp)
        self._names: dict[str, list[int]] = {}
        for row, tool in enumerate(self.tools):
            for name in (tool.full_name, tool.name):
                self._names.setdefault(name, []).append(row)
        self.keywords = Keywords(vocabulary, [fields(tool) for tool in self.tools], self.servers)

    def embedded(self) -> int:
        return int(self._index.embedded[self._rows].sum())

    def mentions(self, task: str) -> Mentions:
        """A name is certain when it cannot be ordinary prose, or when the task is nothing but names."""
        if whole := self._names.get(task.strip()):
            return Mentions([whole], [])
        tokens = [token for token in dict.fromkeys(_NAME_LIKE.findall(task)) if token not in _JOINERS]
        names = [token for token in tokens if token in self._names]
        if len(names) == len(tokens) and (len(names) == 1 or "," in task or not any(map(str.isalpha, names))):
            return Mentions([self._names[name] for name in names], [])
        return Mentions(
            [self._names[name] for name in names if _NOT_PROSE.search(name)],
            [self._names[name] for name in names if not name.isalpha()],
        )

    def evidence(self, task: str, vector: Floats | None) -> Evidence:
        keyword = self.keywords.scores(query.keywords(task))
        return Evidence(keyword, None if vector is None else self._cosines(vector, keyword))

    def _cosines(self, vector: Floats, keyword: Floats) -> Floats:
        embedded = self._index.embedded[self._rows]
        # einsum, because a BLAS product would wake threads that spin afterwards.
        cosines: Floats = np.einsum("ij,j->i", self._index.vectors, vector)[self._rows]
        if embedded.any() and not embedded.all():
            # A tool with no vector yet is placed among the others by its keywords.
            typical, best = cosines[embedded].mean(), cosines[embedded].max()
            guess = typical + (best - typical) * keyword / max(keyword.max(), 1e-9)
            cosines = np.where(embedded, cosines, guess)
        return cosines
