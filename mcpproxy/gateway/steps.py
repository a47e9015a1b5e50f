"""Reads the `calls` of use_tool into steps, and refuses a plan that cannot run before any of it does."""

from __future__ import annotations

from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any

from mcpproxy.core.errors import InvalidRequest
from mcpproxy.core.types import Json
from mcpproxy.gateway.references import Reference, substitute
from mcpproxy.policy.values import brief, named, parse_json, type_name

MAX_STEPS = 32
# Each reference copies a result, so their number bounds how large a plan can grow as it runs.
MAX_REFERENCES = 256
MAX_ID_LENGTH = 64
_SHAPE = '{"id", "name", "inputs", "after"}'
# query_id belongs beside `calls`, but does no harm here. Any other key may be a misspelt `after`.
_KEYS = {"id", "name", "inputs", "after", "query_id"}


@dataclass(frozen=True)
class Step:
    """One call of a plan."""

    id: str
    name: str
    inputs: Json
    waits_for: tuple[str, ...]
    references: int


def read_steps(calls: object) -> list[Step]:
    try:
        steps = _read(calls)
        _check_links(steps)
    except ValueError as error:
        raise InvalidRequest(f"Nothing in this plan ran: {error}.") from error
    return steps


def _read(calls: object) -> list[Step]:
    entries = _decoded(calls, "calls")
    if not isinstance(entries, list) or not entries:
        raise ValueError(f"calls must be an array of one or more {_SHAPE}, not {brief(entries)}")
    if len(entries) > MAX_STEPS:
        raise ValueError(f"it has {len(entries)} calls, and the limit is {MAX_STEPS}. Split it")
    return [_step(entry, f"calls[{position}]") for position, entry in enumerate(entries)]


def _step(entry: Any, where: str) -> Step:
    entry = _decoded(entry, where)
    if not isinstance(entry, dict):
        raise ValueError(f"{where} must be an object {_SHAPE}, not {brief(entry)}")
    if unknown := sorted(entry.keys() - _KEYS):
        raise ValueError(f"{where} has the unknown keys {brief(unknown)}; a call is {_SHAPE}")
    step_id = _id(entry.get("id"), f"{where}.id")
    name = entry.get("name")
    if not isinstance(name, str) or not name:
        raise ValueError(f"{where}.name must be a tool's full name, not {brief(name)}")
    inputs = _decoded(entry.get("inputs"), f"{where}.inputs")
    if not isinstance(inputs, dict | None):
        raise ValueError(f"{where}.inputs must be an object, not {named(inputs)}")
    references: list[Reference] = []
    try:
        substitute(inputs, references.append)
    except ValueError as error:
        raise ValueError(f"in {where}.inputs, {error}") from error
    waits_for = [*_after(entry.get("after"), f"{where}.after"), *(reference.step for reference in references)]
    return Step(step_id, name, inputs or {}, tuple(dict.fromkeys(waits_for)), len(references))


def _after(value: Any, where: str) -> list[str]:
    if isinstance(value, str) and value.lstrip().startswith("["):
        value = _decoded(value, where)
    if value is None:
        return []
    return [_id(item, where) for item in (value if isinstance(value, list) else [value])]


def _id(value: Any, where: str) -> str:
    if type_name(value) not in ("string", "integer") or not 0 < len(str(value)) <= MAX_ID_LENGTH:
        raise ValueError(
            f"{where} must be a call's id, a string of 1 to {MAX_ID_LENGTH} characters, not {brief(value)}"
        )
    return str(value)


def _decoded(value: Any, where: str) -> Any:
    if not isinstance(value, str):
        return value
    try:
        return parse_json(value) if value.strip() else None
    except ValueError as error:
        raise ValueError(f"{where} is text, and not JSON ({error})") from error


def _check_links(steps: list[Step]) -> None:
    ids = [step.id for step in steps]
    if repeated := sorted({step_id for step_id in ids if ids.count(step_id) > 1}):
        raise ValueError(f"each call needs its own id, but these are duplicates: {', '.join(repeated)}")
    if (references := sum(step.references for step in steps)) > MAX_REFERENCES:
        raise ValueError(f"it has {references} $from references, and the limit is {MAX_REFERENCES}. Split it")
    for step in steps:
        if unknown := [other for other in step.waits_for if other not in ids]:
            raise ValueError(
                f"call {step.id} depends on the unknown ids {brief(unknown, 200)}; this plan's ids are {', '.join(ids)}"
            )
    try:
        TopologicalSorter({step.id: step.waits_for for step in steps}).prepare()
    except CycleError as error:
        raise ValueError(f"its calls wait for each other in a cycle: {' → '.join(error.args[1])}") from error
