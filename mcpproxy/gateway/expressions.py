"""JMESPath expressions, checked before anything runs, and tried on each reading of a result."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError, JMESPathTypeError
from jmespath.functions import TYPES_MAP

from mcpproxy.core.types import Json
from mcpproxy.gateway.evaluation import FUNCTIONS, BoundedInterpreter, PastLimit
from mcpproxy.policy.values import brief, named

MAX_EXPRESSION_CHARACTERS = 2000
_COMPARING = ("contains", "starts_with", "ends_with")


class NothingPicked(LookupError):
    """The expression failed on this result, or gave null. The message says which, and starts with a verb."""


class Expression:
    """A `pick`. Raises ValueError if it is malformed, or calls a function wrongly."""

    def __init__(self, text: object) -> None:
        if not isinstance(text, str):
            raise ValueError(f"must be a JMESPath expression in a string, not {named(text)}")
        if len(text) > MAX_EXPRESSION_CHARACTERS:
            raise ValueError(f"has {len(text)} characters, and the limit is {MAX_EXPRESSION_CHARACTERS}")
        try:
            self._tree: Any = jmespath.compile(text).parsed
            nodes = list(_nodes(self._tree))
        except RecursionError as error:
            raise ValueError("is nested too deeply") from error
        except (JMESPathError, ValueError) as error:
            cause = str(error).partition("\n")[0].removesuffix(", for expression:").rstrip(":")
            raise ValueError(
                f"{brief(text, 200)} is not JMESPath ({cause[:200]}). Write text as 'open', and a number as `5`"
            ) from error
        for node in nodes:
            _check_node(node)
        self.text = text
        self.fields = frozenset(node["value"] for node in nodes if node["type"] == "field")
        self._doubtful = [field for node in nodes if (field := _doubtful_field(node, text))]

    def first_in(
        self, documents: Iterable[Any], each_of: list[Any] | None = None, json_texts: Collection[str] = ()
    ) -> Any:
        """The value in the first of `documents` that has one, or else the values in `each_of`.

        Raises NothingPicked. It may take seconds.
        """
        interpreter, hollow, failures = BoundedInterpreter(json_texts), [], []
        tries = chain(((document, False) for document in documents), [(each_of, True)] if each_of else [])
        value: Any
        for document, mapped in tries:
            interpreter.found.clear()
            try:
                if mapped:
                    value = [interpreter.visit(self._tree, item) for item in document]
                    value = None if all(part is None for part in value) else value
                else:
                    value = interpreter.visit(self._tree, document)
                interpreter.weigh(value)
                self._refuse_mistaken_literals(interpreter.found)
            except PastLimit as error:
                raise NothingPicked(str(error)) from error
            except JMESPathTypeError as error:
                self._refuse_mistaken_literals(interpreter.found)
                failures.append(f"failed: {_wrong_type(error)}")
            except (ValueError, TypeError, ArithmeticError, RecursionError) as error:
                self._refuse_mistaken_literals(interpreter.found)
                failures.append(f"failed: {str(error)[:200]}")
            else:
                if value is None:
                    failures.append("gave null")
                elif self._is_hollow(value):
                    hollow.append(value)
                else:
                    return value
        if hollow:
            return hollow[0]
        raise NothingPicked(failures[0])

    def _refuse_mistaken_literals(self, found: dict[int, bool]) -> None:
        """`[?state != "closed"]` compares with a missing field, so it would hand every item to a `for_each`."""
        for field in self._doubtful:
            if found.get(id(field)) is False:
                name = field["value"][:60]
                given, meant = (name, f"`{name}`") if name in ("true", "false") else (f'"{name}"', f"'{name}'")
                raise NothingPicked(f"failed: {given} names a field, and no item has it. For the value, write {meant}")

    def _is_hollow(self, value: Any) -> bool:
        """Whether it is what `{a: a}` or `[a, b]` gives on the wrong document."""
        parts = list(value.values()) if isinstance(value, dict) else value
        return isinstance(parts, list) and bool(self.fields and parts) and all(part is None for part in parts)


def read_pick(value: object, where: str) -> Expression | None:
    """Clients with strict schemas fill every key, so null and "" are no pick. Raises ValueError."""
    try:
        return None if value in (None, "") else Expression(value)
    except ValueError as error:
        raise ValueError(f"{where} {error}") from error


def _nodes(node: Any) -> Iterator[Json]:
    yield node
    for child in node["children"]:
        if isinstance(child, dict):
            yield from _nodes(child)


def _doubtful_field(node: Json, text: str) -> Json | None:
    """The field that this node compares with, if it is written as other languages write a value."""
    if node["type"] == "comparator" or (node["type"] == "function_expression" and node["value"] in _COMPARING):
        last: Json = node["children"][-1]
        if last["type"] == "field" and (last["value"] in ("true", "false") or _is_quoted(last["value"], text)):
            return last
    return None


def _is_quoted(name: str, text: str) -> bool:
    return f'"{name}"' in text or not name.isidentifier()


def _wrong_type(error: Any) -> str:
    """The library's own message would print the whole value."""
    kinds = [str(kind) for kind in error.expected_types]
    wanted = " or ".join(kind.replace("array-", "an array of only ") + "s" * ("-" in kind) for kind in kinds)
    given = TYPES_MAP.get(error.actual_type, error.actual_type)
    hint = ", as a missing field gives" if given == "null" else ""
    return f"{error.function_name}() needs {wanted}, and got {given}{hint}"


def _check_node(node: Json) -> None:
    """The library finds these faults only when it evaluates, which is after the tool has run."""
    if node["type"] == "slice" and node["children"][2] == 0:
        raise ValueError("has a slice with a step of 0")
    if node["type"] != "function_expression":
        return
    name, given = node["value"], len(node["children"])
    if name not in FUNCTIONS:
        raise ValueError(f"calls the unknown function {brief(name)}; there are {', '.join(sorted(FUNCTIONS))}")
    wanted = FUNCTIONS[name]["signature"]
    if given < len(wanted) or (given > len(wanted) and not wanted[-1].get("variadic")):
        raise ValueError(f"gives {name}() {given} arguments, and it takes {len(wanted)}")
