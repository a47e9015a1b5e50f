"""JSON values as a model sends them: reading them from text, and naming them in an error."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

from mcpproxy.core.types import Json, compact

_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "integer", float: "number"}
_DRAFTS = ("draft-04", "draft-06", "draft-07", "2019-09", "2020-12")
_CHARACTERS_PER_VALUE = 64


def draft_of(schema: Json) -> str | None:
    """The draft that a schema names; 2020-12 if it names none, as MCP says; None for one that we do not know."""
    dialect = str(schema.get("$schema", "2020-12"))
    return next((name for name in _DRAFTS if name in dialect), None)


def weight(value: object, most: int) -> int:
    """How many values there are in all, a long text counting as several. Counting stops once it is past `most`."""
    total, waiting = 1, [[value]]
    while waiting and total <= most:
        members: Any = waiting.pop()
        total += len(members)
        if total > most:
            break
        for member in members.values() if type(members) is dict else members:
            kind = type(member)
            if kind is str:
                total += len(member) // _CHARACTERS_PER_VALUE
            elif kind is dict or kind is list:
                waiting.append(member)
    return total


def parse_json(text: str) -> Any:
    """Strict JSON, so no NaN or infinity. Every failure is a ValueError."""
    try:
        return json.loads(text, parse_float=_finite, parse_constant=_finite)
    except RecursionError as error:
        raise ValueError("it is nested too deeply") from error


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a finite number")
    return number


def type_name(value: object) -> str:
    return "null" if value is None else _TYPES.get(type(value), type(value).__name__)


def brief(value: object, width: int = 60) -> str:
    text = compact(value)
    return text if len(text) <= width else text[: width - 1] + "…"


def named(value: object) -> str:
    """Such as `the string "five"`."""
    return "null" if value is None else f"the {type_name(value)} {brief(value)}"


def nearest(name: str, names: Iterable[str]) -> list[str]:
    """Up to three of `names` that look like `name`, whatever their case and separators."""
    wanted = _plain(name[:200])
    known = {_plain(other): other for other in names}
    close = get_close_matches(wanted, known, n=3, cutoff=0.6)
    close = close or [other for other in known if wanted and other and (wanted in other or other in wanted)]
    return [known[other] for other in close[:3]]


def _plain(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))
