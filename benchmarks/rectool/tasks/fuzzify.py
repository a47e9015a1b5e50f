"""Blurs a draft's request with one kind of ambiguity, and lists the workflows that it could now mean."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import dataclass, field
from itertools import product
from random import Random

from benchmarks.rectool.tasks.synthesize import DeadEnd, Draft

MAX_BLURS = 2


@dataclass(frozen=True)
class Blurred:
    request: str
    readings: list[list[dict]]
    """One workflow for each way to read the request, the draft's own first."""
    questions: list[str] = field(default_factory=list)


def fuzzify(draft: Draft, kind: str, random: Random) -> Blurred:
    possible = [key for key, choice in draft.choices.items() if kind in choice.blurs]
    if not possible:
        raise DeadEnd
    blurs = {key: draft.choices[key].blurs[kind] for key in random.sample(possible, min(len(possible), MAX_BLURS))}
    readings = []
    for values in product(*(meanings for _, meanings in blurs.values())):
        steps = {step["id"]: deepcopy(step) for step in draft.workflow}
        for (step, parameter), value in zip(blurs, values, strict=True):
            steps[step]["inputs"][parameter] = value
        readings.append(list(steps.values()))
    wordings = {key: text for key, (text, _) in blurs.items()}
    return Blurred(draft.request(wordings), readings, draft.questions(wordings))
