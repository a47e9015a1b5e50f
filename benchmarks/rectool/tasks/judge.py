"""Decides by running it whether a blurred task is still fair, and which answers count."""

from __future__ import annotations

import re

from benchmarks.rectool.sandbox.tools import TOOLS
from benchmarks.rectool.sandbox.world import World
from benchmarks.rectool.tasks.fuzzify import Blurred
from benchmarks.rectool.tasks.operations import port_of
from benchmarks.rectool.tasks.synthesize import Draft
from benchmarks.rectool.tasks.task import Target, execute, follow, links

# A request whose readings lead to more answers than this no longer says what it wants.
MAX_ANSWERS = 2
_NAMES = [tool.definition["name"].replace("_", " ") for tool in TOOLS.values()]
_TOOL_NAME = re.compile(r"\b(?:" + "|".join(_NAMES) + ")")


class Rejected(Exception):
    """The task is dropped; the message is the reason."""


def judge(world: World, draft: Draft, blurred: Blurred) -> list[Target]:
    check_wording(blurred.request)
    try:
        answers = _answers(world, draft, draft.workflow)
    except LookupError:
        raise Rejected("the workflow finds nothing") from None
    if len(set(answers)) < len(answers):
        raise Rejected("two questions have one answer")
    if any(_idle(world, draft, step, answers) for step in draft.workflow):
        raise Rejected("a step changes nothing")
    try:
        readings = [_answers(world, draft, workflow) for workflow in blurred.readings]
    except LookupError:
        raise Rejected("a reading finds nothing") from None
    accepted = [list(dict.fromkeys(column)) for column in zip(*readings, strict=True)]
    if any(len(options) > MAX_ANSWERS for options in accepted):
        raise Rejected("the readings disagree")
    return [Target(step, path, options) for (step, path), options in zip(draft.answers.items(), accepted, strict=True)]


def waypoints(world: World, blurred: Blurred) -> list[str]:
    """The single values that any reading passes from step to step, and the first of each list that it passes."""
    found = []
    for workflow in blurred.readings:
        results = execute(world, workflow)
        passed = [follow(results[link["$from"]], link["path"]) for step in workflow for link in links(step).values()]
        found += [str(value[0] if isinstance(value, list) else value) for value in passed]
    return list(dict.fromkeys(found))


def check_wording(request: str) -> None:
    if _TOOL_NAME.search(re.sub(r"[\W_]+", " ", request.lower())):
        raise Rejected("it gives away a tool's name")


def _answers(world: World, draft: Draft, workflow: list[dict]) -> list[str]:
    results = execute(world, workflow)
    return [str(follow(results[step], path)) for step, path in draft.answers.items()]


def _idle(world: World, draft: Draft, step: dict, answers: list[str]) -> bool:
    """Whether a filter or a sort could be left out with the same answers."""
    given = next((value for name, value in step["inputs"].items() if port_of(name) == "list"), None)
    if given is None:
        return False
    # This filter lets everything through.
    bypass = {"id": step["id"], "name": "ratings__filter_by_rating", "inputs": {"item_ids": given, "min_rating": 1}}
    try:
        return _answers(world, draft, [bypass if other is step else other for other in draft.workflow]) == answers
    except LookupError:
        return False
