"""One task against one view: fuse the evidence, rerank the best, and say how well the first fits."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from mcpproxy.search import fusion, match, query, text
from mcpproxy.search.encoders import Embedder, Floats, Reranker
from mcpproxy.search.evidence import Evidence, SearchScope, TaskEvidence
from mcpproxy.search.fusion import Weights
from mcpproxy.search.hits import Hit, Match, TaskResult
from mcpproxy.search.lexical import STOP_WORDS

A = TypeVar("A")
B = TypeVar("B")

DEFAULT_LIMIT = 5
WEIGHTS = Weights()
CERTAIN: tuple[Match, float] = ("good", 1.0)


@dataclass(frozen=True)
class FirstStage:
    """The scores of one task before reranking."""

    words: str
    """The task as the models read it."""
    vector: Floats | None
    clues: TaskEvidence
    scores: Floats
    named: list[int]
    """The rows of tools that the task asks for by name."""

    @property
    def evidence(self) -> Evidence:
        return self.clues.whole


@dataclass(frozen=True)
class TaskSearch:
    """Runs tasks against one scope, with whichever models are there."""

    view: SearchScope
    embedder: Embedder | None
    reranker: Reranker | None
    rerank: bool = True
    complete: bool = True
    """Every tool has its vector."""
    weights: Weights = WEIGHTS

    def run(self, task: str, limit: int | None, pool: Executor | None = None) -> TaskResult:
        """The order doesn't depend on `limit`. `pool` runs this task's model calls side by side."""
        if not self.view.tools:
            return TaskResult(task, "none", [], None)
        first = self.first_stage(task, pool)
        second = self.second_stage(first, pool)
        final = first.scores.copy()
        # The reranker only moves tools up from its least liked, so none falls behind a tool that it did not read.
        for row, score in second.items():
            final[row] += self.weights.reranker * (score - min(second.values()))
        final = fusion.lift_file_tools(final, first.clues, self.weights)
        order = list(dict.fromkeys(first.named + fusion.best(final, limit or DEFAULT_LIMIT).tolist()))

        verdict, chance = CERTAIN if first.named else match.judge(self.signals(first, second), first.vector)
        # The models cannot rule out a tool that they have not read, or a task in a language that they don't know.
        if verdict == "none" and first.evidence.keyword.any() and (not self.complete or text.is_foreign(first.words)):
            verdict = "weak"
        hits = []
        for row in order[: limit or DEFAULT_LIMIT]:
            scores = {"keyword": float(first.evidence.keyword[row])}
            if first.evidence.cosine is not None:
                scores["cosine"] = float(first.evidence.cosine[row])
            scores["first"] = float(first.scores[row])
            if row in second:
                scores["reranker"] = second[row]
            scores["final"] = float(final[row])
            if row == order[0]:
                scores["fit"] = chance
            hits.append(Hit(self.view.tools[row], {k: round(v, 3) for k, v in scores.items()}, row in first.named))
        result = TaskResult(task, verdict, hits, hits[0].tool)
        return result if limit else trim(result, self.weights)

    def first_stage(self, task: str, pool: Executor | None = None) -> FirstStage:
        view = self.view
        gist = query.gist(task)
        mentions = view.mentions(gist)
        words = query.corrected(gist, lambda word: view.keywords.correction(word, self._is_word))
        steps = query.steps(query.without_places(words))
        texts = [words, *steps, *query.file_steps(words)]
        vectors = _map(self.embedder.embed, texts, pool) if self.embedder else [None] * len(texts)
        whole, *parts = (view.evidence(part, vector) for part, vector in zip(texts, vectors, strict=True))
        apps = view.keywords.named_apps(query.keywords(words))
        clues = TaskEvidence(whole, parts[: len(steps)], parts[len(steps) :], apps, mentions)
        scores = fusion.combine(clues, view, self.weights)
        named = [max(rows, key=scores.__getitem__) for rows in mentions.certain]
        if len(mentions.certain) == 1:
            named += sorted(mentions.certain[0], key=lambda row: -scores[row])
        return FirstStage(words, vectors[0], clues, fusion.thin_crowds(scores, view), list(dict.fromkeys(named)))

    def second_stage(self, first: FirstStage, pool: Executor | None = None) -> dict[int, float]:
        """The reranker reads the tools that still have a chance; when the first stage is decisive, that is one."""
        reranker = self.reranker
        if not (reranker and self.rerank) or first.named:
            return {}
        rows = fusion.best(first.scores, self.weights.candidates).tolist()
        floor = first.scores[rows[0]] - self.weights.margin
        close = [row for row in rows if first.scores[row] >= floor]
        scores = _map(lambda row: reranker.score(first.words, self.view.tools[row]), close, pool)
        return dict(zip(close, scores, strict=True))

    def signals(self, first: FirstStage, second: dict[int, float]) -> dict[str, float]:
        """What `match` is judged by."""
        view, keyword, cosine = self.view, first.evidence.keyword, first.evidence.cosine
        words = {word for word in query.keywords(first.words) if not word.isdigit()} - STOP_WORDS
        leader = int(first.scores.argmax())
        signals = {
            "keyword": math.log1p(keyword.max()),
            "words": math.log1p(len(words)),
            "tools": math.log(len(view.tools)),
            "in_tool": view.keywords.coverage(words, np.arange(len(view.tools)) == leader),
            "in_app": view.keywords.coverage(words, view.servers == view.servers[leader]),
            "named_app": float(first.clues.named_apps[leader]),
            "steps": math.log1p(len(first.clues.steps)),
            "files": float(bool(first.clues.files)),
        }
        if cosine is not None:
            signals["cosine"] = float(cosine.max())
            signals["typical"] = float(cosine.mean())
            steps = [step.cosine for step in first.clues.steps if step.cosine is not None]
            signals["step"] = max(float(cosines.max()) for cosines in (cosine, *steps))
        if second:
            signals["reranker"] = max(second.values())
        return signals

    def _is_word(self, word: str) -> bool:
        """The reranker's vocabulary serves as a dictionary. Without it, only long words are taken for slips."""
        return self.reranker.tokenizer.knows(word) if self.reranker else len(word) < 6


def trim(result: TaskResult, weights: Weights = WEIGHTS) -> TaskResult:
    """What is listed when no limit is given: nothing for `none`, else up to five without the weak tail."""
    hits = [] if result.match == "none" else result.hits[:DEFAULT_LIMIT]
    floor = max((hit.scores["final"] for hit in hits), default=0) - weights.tail
    return replace(result, hits=[hit for hit in hits if hit.named or hit.scores["final"] >= floor], trimmed=True)


def _map(function: Callable[[A], B], items: Sequence[A], pool: Executor | None) -> list[B]:
    return list(pool.map(function, items) if pool and len(items) > 1 else map(function, items))
