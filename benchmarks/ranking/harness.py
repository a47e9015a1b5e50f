"""The product's own search over a set, with every model output remembered on disk so that experiments are cheap."""

from __future__ import annotations

import atexit
import pickle
import random
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from mcpproxy.core.files import write_atomic
from mcpproxy.core.paths import Paths
from mcpproxy.evaluation.metrics import Outcome
from mcpproxy.evaluation.sets import Query, read_queries, read_tools
from mcpproxy.search.encoders import Embedder, Floats, Network, Reranker, Tokenizer
from mcpproxy.search.evidence import SearchScope
from mcpproxy.search.fusion import Weights
from mcpproxy.search.index import Index
from mcpproxy.search.lexical import Vocabulary
from mcpproxy.search.models import install, recipe
from mcpproxy.search.task_search import TaskSearch
from mcpproxy.search.vector_store import VectorStore, rounded


class Remembered(Network):
    def __init__(self, folder: Path, memory: Path) -> None:
        super().__init__(folder, shared=False)
        self._seen: dict[tuple[int, ...], Floats] = pickle.loads(memory.read_bytes()) if memory.exists() else {}
        known = len(self._seen)
        atexit.register(lambda: len(self._seen) > known and write_atomic(memory, pickle.dumps(self._seen)))

    def __call__(self, **inputs: list[int]) -> Floats:
        key = tuple(inputs["ids"])
        if key not in self._seen:
            self._seen[key] = super().__call__(**inputs)
        return self._seen[key]


def _parts(name: str) -> tuple[Network, Tokenizer]:
    paths = Paths.find()
    folder = install.pull(paths.models).folder / name
    memory = paths.cache / f"outputs-{recipe.current().models[name].fingerprint}.pickle"
    return Remembered(folder, memory), Tokenizer(folder)


@cache
def embedder() -> Embedder:
    return Embedder(*_parts("embedder"))


@cache
def reranker() -> Reranker:
    return Reranker(*_parts("reranker"))


@dataclass
class TaskSet:
    name: str
    queries: list[Query]
    index: Index

    def __post_init__(self) -> None:
        self._vocabulary = Vocabulary()
        self._analyse = cache(self._vocabulary.analyse)
        self.whole = self.view(None)

    @classmethod
    def read(cls, folder: Path) -> TaskSet:
        index, store = Index(read_tools(folder / "tools.jsonl")), VectorStore(Paths.find().cache)
        index.fill(store.read(index.missing()))
        made = {key: rounded(embedder().embed_tool(index.tools[index.rows[key][0]])) for key in index.missing()}
        store.write(made)
        index.fill(made)
        return cls(folder.name, read_queries(folder / "queries.jsonl", index.tools), index)

    def view(self, visible: frozenset[str] | None) -> SearchScope:
        return SearchScope(self.index, visible, self._vocabulary, self._analyse)

    def of_kind(self, kind: str) -> list[Query]:
        return [query for query in self.queries if query.kind == kind]


def measure(tasks: TaskSet, kind: str, weights: Weights, rerank: bool = True, most: int | None = None) -> list[float]:
    """Each task's hit@1, or its recall@5 if it is a multi-step one."""
    search, queries = TaskSearch(tasks.whole, embedder(), reranker(), rerank, weights=weights), tasks.of_kind(kind)
    values = []
    for query in random.Random(0).sample(queries, min(most or len(queries), len(queries))):
        top = [hit.tool.full_name for hit in search.run(query.text, 1 if kind == "single" else 5).hits]
        values.append(Outcome(query, "good", top, top, 0).recall(top))
    return values


def percent(values: Sequence[float]) -> str:
    return f"{100 * np.mean(values):.1f}" if values else ""


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells: object) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")
