"""The two ends of select_tools: checking what is asked, and fitting what was found into a small reply."""

from __future__ import annotations

import json
from collections.abc import Callable
from contextlib import suppress

from mcpproxy.core.errors import InvalidRequest
from mcpproxy.core.types import Json, Tool, compact
from mcpproxy.gateway.replies import ListedTool, TaskReply
from mcpproxy.search.hits import Ranked, TaskResult
from mcpproxy.search.text import is_foreign

MAX_TASKS = 20
MAX_TASK_CHARS = 32_000
MAX_LIMIT = 50
MAX_LISTED = 100
# The whole reply, apart from first tools that are larger than that by themselves.
BUDGET_BYTES = 20_000
# With no limit given, a task's runners-up carry their schemas only while the task stays under this.
TASK_BUDGET_BYTES = 3_300
# Kept free for the caller's own fields and notes.
_ENVELOPE_BYTES = 600
_ECHO_CHARS = 200

_SHAPE = (
    f'Send {{"tasks": ["what you want to do"]}}: 1 to {MAX_TASKS} tasks, each of 1 to {MAX_TASK_CHARS:,} characters.'
)
_ADVICE = {
    "weak": "These may not fit: read them first, or reword the task as an action and its object.",
    "none": "No tool fits. Reword the task, see list_apps, or tell the user that no connected app does this.",
}
_ENGLISH = "Tasks are matched best in English: translate it and search again."
_OMITTED = "For an omitted schema, search for that tool's exact name."


def check_request(arguments: Json) -> tuple[list[str], int | None]:
    tasks = _tasks(arguments.get("tasks"))
    if not tasks:
        raise InvalidRequest(f"There is no task. {_SHAPE}")
    if len(tasks) > MAX_TASKS:
        raise InvalidRequest(f"There are {len(tasks)} tasks. {_SHAPE}")
    for number, task in enumerate(tasks, 1):
        if not isinstance(task, str):
            raise InvalidRequest(f"Task {number} is not a string. {_SHAPE}")
        if not task.strip():
            raise InvalidRequest(f"Task {number} is empty. {_SHAPE}")
        if len(task) > MAX_TASK_CHARS:
            raise InvalidRequest(f"Task {number} has {len(task):,} characters. {_SHAPE}")
    limit = _limit(arguments.get("limit"))
    if limit and limit * len(tasks) > MAX_LISTED:
        raise InvalidRequest(f"One search lists at most {MAX_LISTED} tools. Lower `limit`, or send fewer tasks.")
    return [str(task).encode(errors="replace").decode() for task in tasks], limit


def _tasks(value: object) -> list[object]:
    if isinstance(value, str) and value.lstrip().startswith("["):
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if isinstance(value, list):
        return value
    return [] if value is None else [value]


def _limit(value: object) -> int | None:
    if value is None:
        return None
    if isinstance(value, str) and value.strip().isdecimal() and len(value) < 10:
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, int | float) or value not in range(1, MAX_LIMIT + 1):
        raise InvalidRequest(f"`limit` must be a whole number from 1 to {MAX_LIMIT}, or left out.")
    return int(value)


def build_results(ranked: Ranked, needs: Callable[[str, Tool], dict[str, list[str]]] | None = None) -> list[TaskReply]:
    """Every hit is listed. Schemas are added best first, across the tasks, while they fit."""
    results = [_outline(result) for result in ranked.results]
    spare = BUDGET_BYTES - _ENVELOPE_BYTES - _size(results) - len(results) * len(f',"note":" {_OMITTED}"')
    spare += _shorten(results, -spare)
    shown: set[Tool] = set()
    for place in range(max((len(result.hits) for result in ranked.results), default=0)):
        for result, listed in zip(ranked.results, results, strict=True):
            if place >= len(result.hits) or (tool := result.hits[place].tool) in shown:
                continue
            entry = _whole(tool)
            if needs and (suppliers := needs(result.task, tool)):
                entry["needs"] = suppliers
            growth = _size(entry) - _size(listed["tools"][place])
            modest = not result.trimmed or result.hits[place].named or _size(listed) + growth <= TASK_BUDGET_BYTES
            if place == 0 or (growth <= spare and modest):
                listed["tools"][place] = entry
                shown.add(tool)
                spare -= growth
    for result, listed in zip(ranked.results, results, strict=True):
        if any(hit.tool not in shown for hit in result.hits):
            listed["note"] = f"{listed.get('note', '')} {_OMITTED}".lstrip()
    return results


def _outline(result: TaskResult) -> TaskReply:
    task = result.task if len(result.task) <= _ECHO_CHARS else result.task[: _ECHO_CHARS - 1] + "…"
    tools = [ListedTool(name=h.tool.full_name, description=h.tool.summary(), schema_omitted=True) for h in result.hits]
    outline: TaskReply = {"task": task, "match": result.match, "tools": tools}
    if result.match != "good":
        outline["note"] = _ADVICE[result.match] + (f" {_ENGLISH}" if is_foreign(task) else "")
    return outline


def _shorten(results: list[TaskReply], excess: int) -> int:
    """Empty the one-line descriptions, last places first, until `excess` bytes are saved. Returns the saving."""
    saved = 0
    entries = [(place, entry) for result in results for place, entry in enumerate(result["tools"])]
    for _, entry in sorted(entries, key=lambda pair: -pair[0]):
        if saved >= excess:
            break
        saved += _size(entry["description"]) - 2
        entry["description"] = ""
    return saved


def _whole(tool: Tool) -> ListedTool:
    entry = ListedTool(name=tool.full_name, description=tool.description, input_schema=tool.input_schema)
    if tool.annotations:
        entry["annotations"] = tool.annotations
    return entry


def _size(value: object) -> int:
    return len(compact(value).encode(errors="replace"))
