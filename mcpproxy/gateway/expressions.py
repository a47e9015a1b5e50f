"""JMESPath expressions, checked before anything runs and bounded in time and size while they run."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError, JMESPathTypeError
from jmespath.functions import Functions, signature
from jmespath.visitor import Options, TreeInterpreter

from mcpproxy.core.types import Json
from mcpproxy.gateway.results import json_in, json_of
from mcpproxy.policy.values import brief, named

MAX_EXPRESSION_CHARACTERS = 2000
# Processor time, so that a busy machine fails no expression.
MAX_SECONDS = 3.0
# The most that one value may take as JSON. `[@, @]` doubles a value at no cost, until it is compared or written.
MAX_VALUE_CHARACTERS = 32 * 2**20
# The most that all the texts and arrays made on the way may take together.
MAX_MADE_CHARACTERS = 4 * MAX_VALUE_CHARACTERS
_CLOCK_SECONDS = 0.05
_BUILDING = {"multi_select_list", "multi_select_dict", "function_expression", "flatten"}
_BUILDING |= {"projection", "filter_projection", "value_projection"}
_TOO_LARGE = f"builds more than the limit of {MAX_VALUE_CHARACTERS >> 20} MiB"


class NothingPicked(LookupError):
    """The expression failed on this result, or gave null. The message says which, and starts with a verb."""


class _PastLimit(Exception):
    """Unlike other failures, this one ends the search for a document that fits."""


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

    def first_in(self, documents: Iterable[Any], each_of: list[Any] | None = None) -> Any:
        """The value in the first of `documents` that has one, or else the values in `each_of`.

        Raises NothingPicked. It may take seconds.
        """
        interpreter, hollow, failures = _BoundedInterpreter(), [], []
        tries = chain(((document, False) for document in documents), [(each_of, True)] if each_of else [])
        value: Any
        for document, mapped in tries:
            try:
                if mapped:
                    value = [interpreter.visit(self._tree, item) for item in document]
                    value = None if all(part is None for part in value) else value
                else:
                    value = interpreter.visit(self._tree, document)
                interpreter.weigh(value)
            except _PastLimit as error:
                raise NothingPicked(str(error)) from error
            except JMESPathTypeError as error:
                # Its own message would print the whole value.
                wanted = " or ".join(map(str, error.expected_types))
                failures.append(f"failed: {error.function_name}() needs {wanted}, and got {error.actual_type}")
            except (ValueError, TypeError, ArithmeticError, RecursionError) as error:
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


class _TextFunctions(Functions):
    """JMESPath's functions, and four for results that are plain text."""

    @signature({"types": ["string"]})
    def _func_lines(self, text: str) -> list[str]:
        return text.splitlines()

    @signature({"types": ["string"]}, {"types": ["string"]})
    def _func_split(self, text: str, separator: str) -> list[str]:
        return text.split(separator)

    @signature({"types": ["string"]})
    def _func_lower(self, text: str) -> str:
        return text.lower()

    @signature({"types": ["string"]})
    def _func_from_json(self, text: str) -> Any:
        return json_in(text)

    @signature({"types": ["string"]}, {"types": ["array-string"]})
    def _func_join(self, separator: str, parts: list[str]) -> str:
        if len(separator) * len(parts) > MAX_VALUE_CHARACTERS:
            raise _PastLimit(_TOO_LARGE)
        return separator.join(parts)

    @signature({"types": []})
    def _func_to_string(self, value: Any) -> str:
        """The library's own writes letters outside ASCII as escapes, which would end up in people's files."""
        return value if isinstance(value, str) else json_of(value)


_FUNCTIONS: dict[str, Any] = _TextFunctions.FUNCTION_TABLE


class _BoundedInterpreter(TreeInterpreter):
    def __init__(self) -> None:
        super().__init__(Options(custom_functions=_TextFunctions()))
        self._ends = time.thread_time() + MAX_SECONDS
        self._next_look = 0.0
        self._made = 0
        self._weights: dict[int, tuple[int, object]] = {}

    def visit(self, node: Any, *args: Any, **kwargs: Any) -> Any:
        self._look_at_clock()
        value = super().visit(node, *args, **kwargs)
        if node["type"] in _BUILDING and isinstance(value, str | list | dict):
            self._made += len(value) * (1 if isinstance(value, str) else 8)
            if self._made > MAX_MADE_CHARACTERS:
                raise _PastLimit(_TOO_LARGE)
            self.weigh(value)
        return value

    def weigh(self, value: Any) -> int:
        """About how many characters the value takes as JSON. A part that it holds twice is walked once."""
        if isinstance(value, str):
            weight = len(value) + 3
        elif isinstance(value, int | None) or (isinstance(value, float) and math.isfinite(value)):
            weight = 4
        elif not isinstance(value, list | dict):
            raise ValueError("its value is not JSON")
        elif id(value) in self._weights:
            return self._weights[id(value)][0]
        else:
            self._look_at_clock()
            weight = 2 + sum(map(self.weigh, value))
            weight += sum(map(self.weigh, value.values())) if isinstance(value, dict) else 0
            # Holding the value keeps its id from being used again.
            self._weights[id(value)] = weight, value
        if weight > MAX_VALUE_CHARACTERS:
            raise _PastLimit(_TOO_LARGE)
        return weight

    def _look_at_clock(self) -> None:
        # Reading the processor time is a system call, so it is read only now and then.
        if (now := time.monotonic()) >= self._next_look:
            self._next_look = now + _CLOCK_SECONDS
            if time.thread_time() > self._ends:
                raise _PastLimit(f"took longer than the limit of {MAX_SECONDS:g} s")


def _nodes(node: Any) -> Iterator[Json]:
    yield node
    for child in node["children"]:
        if isinstance(child, dict):
            yield from _nodes(child)


def _check_node(node: Json) -> None:
    """The library finds these faults only when it evaluates, which is after the tool has run."""
    if node["type"] == "slice" and node["children"][2] == 0:
        raise ValueError("has a slice with a step of 0")
    if node["type"] != "function_expression":
        return
    name, given = node["value"], len(node["children"])
    if name not in _FUNCTIONS:
        raise ValueError(f"calls the unknown function {brief(name)}; there are {', '.join(sorted(_FUNCTIONS))}")
    wanted = _FUNCTIONS[name]["signature"]
    if given < len(wanted) or (given > len(wanted) and not wanted[-1].get("variadic")):
        raise ValueError(f"gives {name}() {given} arguments, and it takes {len(wanted)}")
