"""Fit the weights of mcpproxy.search.fusion, and score each set with the weights fitted on the others.

python benchmarks/ranking/fit_weights.py SET_DIR...

The first stage's weights make the right tools likeliest; the reranker's is then the one with the best hit@1.
The last line is the fit on every set, which `Weights` holds.
"""

from __future__ import annotations

import random
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from harness import TaskSet, embedder, header, measure, percent, reranker, row

from mcpproxy.search import fusion
from mcpproxy.search.evidence import SearchScope, TaskEvidence
from mcpproxy.search.fusion import Weights
from mcpproxy.search.task_search import WEIGHTS, TaskSearch

# Round numbers that every fit starts from.
START = {
    "keyword": 3.0,
    "keyword_power": 1.0,
    "named_app": 1.0,
    "app": 0.5,
    "step": 0.5,
    "step_own": 0.5,
    "step_context": 0.5,
    "file": 0.5,
}
RERANKER = (0.25, 0.5, 0.75, 1.0, 1.5)
# Of each set's single tasks, and of its multi-step ones.
SAMPLE = 250
ROUNDS = 8
# The chance that a label is wrong or out of any ranker's reach, so that such tasks don't steer the fit.
NOISE = 0.02


@dataclass(frozen=True)
class Case:
    view: SearchScope
    clues: TaskEvidence
    needs: list[np.ndarray]


def cases(tasks: TaskSet) -> list[Case]:
    search, names = TaskSearch(tasks.whole, embedder(), reranker()), [tool.full_name for tool in tasks.whole.tools]
    found = []
    for queries in map(tasks.of_kind, ("single", "multi")):
        for query in random.Random(0).sample(queries, min(SAMPLE, len(queries))):
            if not (first := search.first_stage(query.text)).named:
                needs = [np.flatnonzero([name in need for name in names]) for need in query.needs]
                found.append(Case(tasks.whole, first.clues, needs))
    return found


def weights_at(point: np.ndarray) -> Weights:
    return replace(WEIGHTS, **dict(zip(START, np.exp(point[:-1]).round(4).tolist(), strict=True)))


def log_likelihoods(some: list[Case], point: np.ndarray) -> np.ndarray:
    """`point` holds the logarithms of the weights and of a temperature. A need's rivals are the unneeded tools."""
    weights, values = weights_at(point), []
    for case in some:
        scores = fusion.lift_file_tools(fusion.combine(case.clues, case.view, weights), case.clues, weights)
        odds = np.exp(np.exp(point[-1]) * scores.astype(float))
        rivals = np.delete(odds, np.concatenate(case.needs)).sum()
        right = np.array([odds[need].sum() for need in case.needs])
        values.append(np.log(right / (right + rivals) + NOISE).mean())
    return np.array(values)


def fit(some: list[Case]) -> Weights:
    """Newton's method, with the gradients' outer product for the curvature."""
    point = np.log([*START.values(), 1.0])
    for _ in range(ROUNDS):
        here = log_likelihoods(some, point)
        slopes = np.array([(log_likelihoods(some, point + nudge) - here) / 0.02 for nudge in 0.02 * np.eye(len(point))])
        point += np.linalg.solve(slopes @ slopes.T + np.eye(len(point)), slopes.sum(1)).clip(-0.5, 0.5) * 0.7
    return weights_at(point)


def with_reranker(sets: list[TaskSet], weights: Weights) -> Weights:
    def hits(weights: Weights) -> float:
        results = [found for tasks in sets if (found := measure(tasks, "single", weights, most=4 * SAMPLE))]
        return float(np.average([np.mean(r) for r in results], weights=[min(len(r), SAMPLE) for r in results]))

    return max((replace(weights, reranker=weight) for weight in RERANKER), key=hits)


def main() -> None:
    sets = [TaskSet.read(Path(name)) for name in sys.argv[1:]]
    everything = {tasks.name: cases(tasks) for tasks in sets}
    names = [*START, "reranker"]
    header("set left out", "hit@1, first stage", "hit@1, both", "recall@5, both", *names)
    for left_out in (*sets, None):
        others = [tasks for tasks in sets if tasks is not left_out]
        weights = with_reranker(others, fit([case for tasks in others for case in everything[tasks.name]]))
        runs = (("single", False), ("single", True), ("multi", True))
        figures = [percent(measure(left_out, kind, weights, rerank)) if left_out else "" for kind, rerank in runs]
        row(left_out.name if left_out else "none", *figures, *(f"{getattr(weights, name):.2f}" for name in names))


if __name__ == "__main__":
    main()
