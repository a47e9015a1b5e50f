"""The task set: for each level, drafts are drawn and judged until its share is full."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from random import Random

from benchmarks.rectool.sandbox.world import World, world_of
from benchmarks.rectool.tasks.fuzzify import fuzzify
from benchmarks.rectool.tasks.judge import Rejected, judge, waypoints
from benchmarks.rectool.tasks.synthesize import DeadEnd, synthesize
from benchmarks.rectool.tasks.task import KINDS, Task, level_of

COUNTS = {1: 300, 2: 330, 3: 329, 4: 329}


def generate(seed: int, per_level: int | None = None) -> tuple[list[Task], Counter[str]]:
    """A seed's tasks, or each level's first `per_level`, and how many drafts the judge dropped for each reason."""
    world, seen, tasks, dropped = world_of(seed), set(), [], Counter()
    for level, count in COUNTS.items():
        for number in range(count)[:per_level]:
            for task in _candidates(world, seed, level, number, dropped):
                if task.request not in seen:
                    break
                dropped["it repeats another task"] += 1
            seen.add(task.request)
            tasks.append(task)
    return tasks, dropped


def _candidates(world: World, seed: int, level: int, number: int, dropped: Counter[str]) -> Iterator[Task]:
    random, kind = Random(f"task {seed} {level} {number}"), KINDS[number % len(KINDS)]
    while True:
        try:
            draft = synthesize(world, random, level)
            if level_of(draft.workflow) != level:
                continue
            blurred = fuzzify(draft, kind, random)
            targets = judge(world, draft, blurred)
        except DeadEnd:
            continue
        except Rejected as reason:
            dropped[str(reason)] += 1
            continue
        name = f"L{level}-{number:03}"
        told = blurred.request, draft.request()
        yield Task(
            name,
            level,
            kind,
            draft.domain,
            *told,
            draft.workflow,
            targets,
            blurred.questions,
            waypoints(world, blurred),
        )


def sample(tasks: list[Task], size: int | None) -> list[Task]:
    """`size` tasks spread over the levels and kinds. A larger sample holds every smaller one."""
    by_level: dict[int, list[Task]] = {}
    for task in tasks:
        by_level.setdefault(task.level, []).append(task)
    # Kinds take turns within a level, so starting each level further along mixes them even in a tiny sample.
    turns = [
        ((at - level + 1) % len(group), level, task)
        for level, group in by_level.items()
        for at, task in enumerate(group)
    ]
    return [task for *_, task in sorted(turns, key=lambda turn: turn[:2])][:size]
