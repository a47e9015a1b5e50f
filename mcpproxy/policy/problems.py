"""Says what is wrong with a call's inputs, one line a problem, so that a model needs only one retry."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from jsonschema import ValidationError

from mcpproxy.policy.validation import MORE
from mcpproxy.policy.values import brief, named, nearest

# A long array with one mistake in every item would otherwise fill the model's context.
MAX_PROBLEMS = 50
MAX_LISTED_WIDTH = 400
_BOUNDS = {
    "minLength": "at least {} characters",
    "maxLength": "at most {} characters",
    "minItems": "at least {} items",
    "maxItems": "at most {} items",
    "minProperties": "at least {} properties",
    "maxProperties": "at most {} properties",
}


def describe(errors: list[ValidationError]) -> list[str]:
    problems: dict[str, None] = {}
    for done, error in enumerate(errors):
        if errors[-1] is MORE and (error is MORE or len(problems) >= MAX_PROBLEMS):
            return [*problems, "… and there may be more, as the check stopped early"]
        if len(problems) >= MAX_PROBLEMS:
            return [*problems, f"… and {len(errors) - done} more"]
        problems |= dict.fromkeys(_lines(error))
    return list(problems)


def _lines(error: ValidationError) -> Iterator[str]:
    value: Any = error.instance
    rule: Any = error.validator_value
    keyword = str(error.validator)
    known = error.schema.get("properties", {}) if isinstance(error.schema, dict) else {}
    where = _place(error.absolute_path)
    if keyword == "required":
        strays = nearest(error.message, (name for name in value if name not in known))
        hint = f" You sent {brief(strays[0])}; rename it?" if strays else ""
        yield f"{_place([*error.absolute_path, error.message])}: is required.{hint}"
    elif keyword == "additionalProperties":
        for name in [name for name in value if name not in known][:MAX_PROBLEMS]:
            hint = _guess(name, known) or f" The parameters are {brief(list(known), MAX_LISTED_WIDTH)}."
            yield f"{_place([*error.absolute_path, name[:60]])}: is not a parameter.{hint}"
    elif keyword == "type":
        yield f"{where}: must be of type {_either(rule)}, not {named(value)}."
    elif keyword == "enum":
        hint = _guess(value, (option for option in rule if isinstance(option, str))) if isinstance(value, str) else ""
        yield f"{where}: {brief(value)} is not one of {brief(rule, MAX_LISTED_WIDTH)}.{hint}"
    elif keyword in ("anyOf", "oneOf"):
        yield from _union(error, where)
    elif keyword in _BOUNDS:
        yield f"{where}: must have {_BOUNDS[keyword].format(rule)}, not {len(value)}."
    else:
        yield f"{where}: {error.message.replace(repr(value), brief(value), 1)[:MAX_LISTED_WIDTH]}."


def _union(error: ValidationError, where: str) -> Iterator[str]:
    """The problems under the branch that comes closest, among those of the value's own type."""
    branches: dict[object, list[ValidationError]] = {}
    for inner in error.context or ():
        branches.setdefault(inner.relative_schema_path[0] if inner.relative_schema_path else None, []).append(inner)
    types: list[Any] = []
    fitting = []
    for errors in branches.values():
        wrong = [inner.validator_value for inner in errors if inner.validator == "type" and not inner.relative_path]
        types += wrong
        if not wrong:
            fitting.append(errors)
    if not fitting:
        yield f"{where}: must be of type {_either(types)}, not {named(error.instance)}."
        return
    # A wrong constant is usually the tag of another member of the union.
    closest = min(fitting, key=lambda errors: (sum(inner.validator == "const" for inner in errors), len(errors)))
    yield from describe(closest)
    if len(fitting) > 1:
        yield f"{where}: the schema allows {len(fitting)} forms; the problems listed are for the closest."


def _either(types: Any) -> str:
    return types if isinstance(types, str) else " or ".join(dict.fromkeys(map(_either, types)))


def _guess(name: str, names: Iterable[str]) -> str:
    close = nearest(name, names)
    return f" Did you mean {' or '.join(map(brief, close))}?" if close else ""


def _place(path: Iterable[str | int]) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).removeprefix(".") or "inputs"
