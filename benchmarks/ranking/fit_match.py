"""Calibrate `match`, and write mcpproxy/ranking/calibration.json.

python benchmarks/ranking/fit_match.py SET_DIR... [--test SET_DIR...]

Each sampled task is searched for with and without its app, in catalogs of several sizes. In the table, a task is
judged by models that were fitted without it, on the other three quarters. Test sets take no part in any fit.
"""

from __future__ import annotations

import argparse
import json
import random
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from harness import TaskSet, embedder, header, percent, reranker, row

from mcpproxy.core.types import Json
from mcpproxy.evaluation.sets import Query
from mcpproxy.search import match
from mcpproxy.search.encoders import Floats
from mcpproxy.search.evidence import SearchScope
from mcpproxy.search.task_search import TaskSearch

NO_TOOL = Path(__file__).parents[2] / "models" / "training" / "no_tool.txt"
SAMPLE = 250
SIZES = (10, 100, None)
FOLDS = 4
# Each verdict's threshold is the lowest that catches this share of its tasks, in every set and at every size.
CAUGHT = {"weak": ("removed", 0.63), "none": ("unanswerable", 0.92)}
# A smaller group of tasks sets no threshold, unless there is no other.
LARGE_GROUP = 50
# A larger one lets the task's vector count for more against the ridge.
VECTOR_SCALE = 1.5


@dataclass(frozen=True)
class Case:
    set: str
    size: int | None
    truth: str
    """answerable, removed (its app is), or unanswerable."""
    task: str
    signals: dict[str, dict[str, float]]

    @property
    def fold(self) -> int:
        return zlib.crc32(self.task.encode()) % FOLDS

    @cached_property
    def vector(self) -> Floats:
        return embedder().embed(self.task)

    def chance(self, model: Json, stage: str) -> float:
        return match.chance(model, self.signals[stage], None if stage == "keyword" else self.vector)


def read(view: SearchScope, query: Query) -> tuple[str, dict[str, dict[str, float]]] | None:
    """The task as the models read it, and each stage's signals; nothing for a task that names a tool."""
    keywords, search = TaskSearch(view, None, None), TaskSearch(view, embedder(), reranker())
    plain, first = keywords.first_stage(query.text), search.first_stage(query.text)
    second = search.second_stage(first)
    if not second:
        return None
    return first.words, {
        "keyword": keywords.signals(plain, {}),
        "first": search.signals(first, {}),
        "both": search.signals(first, second),
    }


def cases(tasks: TaskSet) -> Iterator[Case]:
    rng = random.Random(0)
    apps = defaultdict(list)
    for tool in tasks.index.tools:
        apps[tool.server].append(tool.full_name)
    answerable = [query for query in tasks.queries if query.needs]
    for query in rng.sample(answerable, min(SAMPLE, len(answerable))) + tasks.of_kind("none"):
        gold = [min(need) for need in query.needs]
        own = [app for app, names in apps.items() if any(not need.isdisjoint(names) for need in query.needs)]
        siblings = [name for app in own for name in apps[app]]
        strangers = [name for app in rng.sample(list(apps), len(apps)) if app not in own for name in apps[app]]
        for size in SIZES:
            catalogs = {"answerable": list(dict.fromkeys(gold + siblings + strangers)), "removed": strangers}
            for truth, names in (catalogs if gold else {"unanswerable": strangers}).items():
                view = (
                    tasks.whole if len(names[:size]) == len(tasks.index.tools) else tasks.view(frozenset(names[:size]))
                )
                if names and (found := read(view, query)):
                    yield Case(tasks.name, size, truth, *found)


def regress(stage: str, some: list[Case]) -> Json:
    """Ridge logistic regression by Newton's method, with the two classes weighing the same."""
    names = list(some[0].signals[stage])
    raw = np.array([[case.signals[stage][name] for name in names] for case in some])
    mean, spread = raw.mean(0), raw.std(0) + 1e-6
    vectors = [] if stage == "keyword" else [VECTOR_SCALE * np.array([case.vector for case in some])]
    x = np.column_stack([(raw - mean) / spread, *vectors, np.ones(len(some))])
    y = np.array([case.truth == "answerable" for case in some])
    weight, w = np.where(y, 0.5 / y.mean(), 0.5 / (~y).mean()), np.zeros(x.shape[1])
    for _ in range(12):
        p = (1 + np.tanh(x @ w / 2)) / 2
        w -= np.linalg.solve((x.T * weight * p * (1 - p)) @ x + np.eye(len(w)), x.T @ (weight * (p - y)) + w)
    plain = w[: len(names)] / spread
    model = {"bias": round(w[-1] - plain @ mean, 3), "weights": dict(zip(names, plain.round(3).tolist(), strict=True))}
    return model | ({"direction": (VECTOR_SCALE * w[len(names) : -1]).round(3).tolist()} if vectors else {})


def fit(stage: str, verdict: str, everything: list[Case]) -> list[Json]:
    """A model without each fold, then one on all. Their threshold comes from tasks that a model has not seen."""
    truth, share = CAUGHT[verdict]
    some = [case for case in everything if case.truth in ("answerable", truth)]
    models = [regress(stage, [case for case in some if case.fold != fold]) for fold in range(FOLDS + 1)]
    groups = defaultdict(list)
    for case in some:
        if case.truth == truth:
            groups[case.set, case.size].append(case.chance(models[case.fold], stage))
    large = [group for group in groups.values() if len(group) >= LARGE_GROUP] or groups.values()
    return [{"below": round(max(np.quantile(group, share) for group in large), 5)} | model for model in models]


def calibrate(some: list[Case]) -> list[Json]:
    calibrations: list[Json] = [defaultdict(dict) for _ in range(FOLDS + 1)]
    for stage in some[0].signals:
        for verdict in CAUGHT if stage == "first" else ("weak",):
            for calibration, model in zip(calibrations, fit(stage, verdict, some), strict=True):
                calibration[stage][verdict] = model
    return calibrations


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path, nargs="+")
    parser.add_argument("--test", type=Path, nargs="+", default=[])
    options = parser.parse_args()
    sets = list(map(TaskSet.read, options.sets))
    talk = [Query(line, "none", line, (), None) for line in NO_TOOL.read_text("utf-8").splitlines()]
    fitted = [case for tasks in (*sets, TaskSet("no tool", talk, sets[0].index)) for case in cases(tasks)]
    tested = [case for folder in options.test for case in cases(TaskSet.read(folder))]
    *without, written = calibrate(fitted)
    match.CALIBRATION.write_text(json.dumps({"version": 1, **written}) + "\n")

    verdicts = defaultdict(list)
    for case, calibration in [(case, without[case.fold]) for case in fitted] + [(case, written) for case in tested]:
        verdicts[case.set, case.size, case.truth].append(match.judge(case.signals["both"], case.vector, calibration)[0])
    doubt, none = ("weak", "none"), ("none",)
    columns = [("answerable", doubt), ("removed", doubt), ("answerable", none), ("unanswerable", none)]
    header("set, at 10 / 100 / all tools", *(f"{truth}: {' or '.join(counted)}" for truth, counted in columns))
    for name in dict.fromkeys(case.set for case in fitted + tested):
        shares = [
            [percent([v in counted for v in verdicts[name, size, truth]]) for size in SIZES]
            for truth, counted in columns
        ]
        row(name, *(" / ".join(filter(None, cell)) for cell in shares))


if __name__ == "__main__":
    main()
