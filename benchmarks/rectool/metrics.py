"""Scores an episode by rule. A share is None where it has nothing to count, and is then left out of the mean."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from itertools import permutations
from statistics import fmean

from benchmarks.rectool.episode import Call, Episode, has_placeholder
from benchmarks.rectool.sandbox.server import problems
from benchmarks.rectool.sandbox.tools import TOOLS
from benchmarks.rectool.tasks.task import Task, links

SHARES = ("valid names", "schema compliance", "execution success", "tool F1", "dependencies", "hit ratio")
COUNTS = ("calls", "searches", "turns", "tokens", "bytes read")
# A link, an id, a phone number and a number. Anything else is words.
_FORMS = (r"https://\S*\w", r"\b[pbvu]_\d+", r"\d+-\d+", r"\d+")


def score(task: Task, episode: Episode) -> dict[str, float | None]:
    made = [call for call in episode.calls if call.status != "skipped"]
    # A skipped step was still the agent's choice of tool.
    chosen, needed = {call.name for call in episode.calls}, set(task.tools)
    return {
        "valid names": mean(call.known for call in made),
        "schema compliance": mean(_fits_schema(call) for call in made if call.name in TOOLS),
        "execution success": mean(call.status == "ok" for call in made),
        "tool F1": 2 * len(chosen & needed) / (len(chosen) + len(needed)),
        "dependencies": mean(_fed(made, step["name"], key) for step in task.workflow for key in links(step)),
        "hit ratio": _hit_ratio(task, episode),
        "calls": len(made),
        "searches": episode.searches,
        "turns": episode.turns,
        "tokens": episode.prompt_tokens + episode.completion_tokens or None,
        "bytes read": episode.bytes_read,
    }


def mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def _fed(calls: list[Call], name: str, parameter: str) -> bool:
    """Whether some call of the tool took this parameter from another call's result."""
    for call in calls:
        if call.name == name and isinstance(call.inputs, dict) and parameter in call.inputs:
            value = call.inputs[parameter]
            parts = value if isinstance(value, list) else [value]
            earlier = " ".join(other.result for other in calls if other.status == "ok" and other.turn < call.turn)
            if parameter in call.linked or (parts and all(_mentions(earlier, str(part)) for part in parts)):
                return True
    return False


def _hit_ratio(task: Task, episode: Episode) -> float:
    """Each question gets one try, from the entries of its form in any order. So listing every candidate can't pay.

    Entries of another form, and values found on the way, cost nothing. A value must also have come from a tool, since
    some can be guessed.
    """
    seen = " ".join([*(call.result for call in episode.calls if call.status == "ok"), *episode.rereads])
    given = {_value(entry) for entry in episode.answer}
    accepted = {one for target in task.targets for one in target.accepted}
    hits = 0
    for form, tries in Counter(_form(target.accepted[0]) for target in task.targets).items():
        guesses = {one for one in given if _form(one) == form}
        if len(guesses) > tries:
            guesses -= set(task.waypoints) - accepted
        grounded = [one for one in guesses if _mentions(seen, one)] if len(guesses) <= tries else []
        wanted = [target.accepted for target in task.targets if _form(target.accepted[0]) == form]
        orders = permutations([*grounded, *[None] * (tries - len(grounded))])
        hits += max(sum(one in options for one, options in zip(order, wanted, strict=True)) for order in orders)
    return hits / len(task.targets)


def _form(value: str) -> int | None:
    return next((number for number, pattern in enumerate(_FORMS) if re.fullmatch(pattern, value)), None)


def _fits_schema(call: Call) -> bool:
    """A reference whose value the reply did not show can't be checked, and is taken to fit."""
    hidden = tuple(f"$.{key}" for key in call.linked if has_placeholder(call.inputs[key]))
    return all(problem.startswith(hidden) for problem in problems(call.name, call.inputs))


def _value(entry: str) -> str:
    """The id, link or number in an entry such as "Blue Fox Cafe (b_351)" or "$267", else its words."""
    for pattern in _FORMS:
        if found := re.search(pattern, entry.lower()):
            return found.group()
    return "_".join(re.findall("[a-z]+", entry.lower()))


def _mentions(text: str, value: str) -> bool:
    return bool(value) and re.search(rf"(?<![\w.]){re.escape(value)}(?!\w|\.\d)", text) is not None
