"""What each part of the ranker is worth: hit@1 on single tasks and recall@5 on multi ones, with that part removed.

python benchmarks/ranking/ablate.py SET_DIR...
"""

from __future__ import annotations

import sys
from dataclasses import replace
from pathlib import Path

from harness import TaskSet, header, measure, percent, row

from mcpproxy.search.task_search import WEIGHTS

FIRST = replace(WEIGHTS, candidates=1)
VARIANTS = {
    "both stages": WEIGHTS,
    "first stage": FIRST,
    "first stage, no keywords": replace(FIRST, keyword=0.0),
    "first stage, keywords to the power 1": replace(FIRST, keyword_power=1.0),
    "first stage, no steps": replace(FIRST, step=0.0),
    "first stage, no file steps": replace(FIRST, file=0.0),
    "first stage, no named app": replace(FIRST, named_app=0.0),
    "first stage, no app bonus": replace(FIRST, app=0.0),
}


def main() -> None:
    sets = [TaskSet.read(Path(name)) for name in sys.argv[1:]]
    columns = [(tasks, kind) for tasks in sets for kind in ("single", "multi") if tasks.of_kind(kind)]
    header("", *(f"{tasks.name} {'hit@1' if kind == 'single' else 'recall@5'}" for tasks, kind in columns))
    for label, weights in VARIANTS.items():
        row(label, *(percent(measure(tasks, kind, weights, weights.candidates > 1)) for tasks, kind in columns))


if __name__ == "__main__":
    main()
