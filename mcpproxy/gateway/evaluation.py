"""The jmespath package's evaluator, with functions for text and with limits on time and size."""

from __future__ import annotations

import math
import time
from collections.abc import Collection
from typing import Any

from jmespath.ast import identity
from jmespath.functions import Functions, signature
from jmespath.visitor import Options, TreeInterpreter

from mcpproxy.gateway.results import json_in, json_of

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


class PastLimit(Exception):
    """Unlike other failures, this one ends the search for a document that fits."""


class _TextFunctions(Functions):
    """JMESPath's functions, and five for results that are plain text."""

    @signature({"types": ["string"]})
    def _func_lines(self, text: str) -> list[str]:
        return text.splitlines()

    @signature({"types": ["string"]}, {"types": ["string"]})
    def _func_split(self, text: str, separator: str) -> list[str]:
        return text.split(separator)

    @signature({"types": ["string"]}, {"types": ["string"]}, {"types": ["string"]})
    def _func_replace(self, text: str, old: str, new: str) -> str:
        if text.count(old) * len(new) > MAX_VALUE_CHARACTERS:
            raise PastLimit(_TOO_LARGE)
        return text.replace(old, new)

    @signature({"types": ["string"]})
    def _func_lower(self, text: str) -> str:
        return text.lower()

    @signature({"types": ["string"]})
    def _func_from_json(self, text: str) -> Any:
        return json_in(text)

    @signature({"types": ["string"]}, {"types": ["array-string"]})
    def _func_join(self, separator: str, parts: list[str]) -> str:
        if len(separator) * len(parts) > MAX_VALUE_CHARACTERS:
            raise PastLimit(_TOO_LARGE)
        return separator.join(parts)

    @signature({"types": []})
    def _func_to_string(self, value: Any) -> str:
        """The library's own writes letters outside ASCII as escapes, which would end up in people's files."""
        return value if isinstance(value, str) else json_of(value)


FUNCTIONS: dict[str, Any] = _TextFunctions.FUNCTION_TABLE


class BoundedInterpreter(TreeInterpreter):
    """Evaluates one expression, on one document or several. Raises PastLimit."""

    def __init__(self, json_texts: Collection[str]) -> None:
        """`json_texts` stand for JSON values, so a slice of one means items and not characters."""
        super().__init__(Options(custom_functions=_TextFunctions()))
        self.found: dict[int, bool] = {}
        """For each field node that was looked up, by its id: whether any object had that field."""
        self._json_texts = json_texts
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
                raise PastLimit(_TOO_LARGE)
            self.weigh(value)
        return value

    def visit_field(self, node: Any, value: Any) -> Any:
        has_it = isinstance(value, dict) and node["value"] in value
        self.found[id(node)] = has_it or self.found.get(id(node), False)
        return value[node["value"]] if has_it else None

    def visit_slice(self, node: Any, value: Any) -> Any:
        """A slice of a text gives its characters, where the library gives null."""
        takes = isinstance(value, list) or (isinstance(value, str) and value not in self._json_texts)
        return value[slice(*node["children"])] if takes else None

    def visit_projection(self, node: Any, value: Any) -> Any:
        """What follows a slice is applied to each item, but to a text as a whole."""
        left, right = node["children"]
        if left["type"] != "index_expression" or left["children"][-1]["type"] != "slice":
            return super().visit_projection(node, value)
        part = self.visit(left, value)
        if isinstance(part, str):
            return self.visit(right, part)
        rest: Any = {**node, "children": [identity(), right]}
        return super().visit_projection(rest, part)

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
            raise PastLimit(_TOO_LARGE)
        return weight

    def _look_at_clock(self) -> None:
        # Reading the processor time is a system call, so it is read only now and then.
        if (now := time.monotonic()) >= self._next_look:
            self._next_look = now + _CLOCK_SECONDS
            if time.thread_time() > self._ends:
                raise PastLimit(f"took longer than the limit of {MAX_SECONDS:g} s")
