"""`$from` and `$literal` in a step's inputs. What a reference yields is data, and is never searched for more."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from mcpproxy.core.types import Json
from mcpproxy.policy.values import brief, named, parse_json, type_name

MAX_DEPTH = 64
_INDEX = re.compile(r"0|[1-9][0-9]{0,17}")


@dataclass(frozen=True)
class Reference:
    """A place in an earlier step's result."""

    step: str
    path: str


def substitute(value: Any, resolve: Callable[[Reference], Any], depth: int = 0) -> Any:
    """A copy of `value` with each reference resolved. Raises ValueError for a malformed one."""
    if depth > MAX_DEPTH:
        raise ValueError(f"values are nested past the limit of {MAX_DEPTH} levels")
    if isinstance(value, list):
        return [substitute(item, resolve, depth + 1) for item in value]
    if not isinstance(value, dict):
        return value
    if "$literal" in value:
        if len(value) > 1:
            raise ValueError(f"$literal must be the only key of {brief(value)}")
        return value["$literal"]
    if "$from" in value:
        return resolve(_reference(value))
    return {key: substitute(item, resolve, depth + 1) for key, item in value.items()}


def _reference(value: Json) -> Reference:
    step, path = value["$from"], value.get("path", "")
    if type_name(step) not in ("string", "integer") or value.keys() - {"$from", "path"}:
        raise ValueError(f'{brief(value)} must be {{"$from": "<id>", "path": "<JSON Pointer>"}}, or inside a $literal')
    if not isinstance(path, str) or path[:1] not in ("", "/") or re.search("~(?![01])", path):
        raise ValueError(f'the path {brief(path)} must be a JSON Pointer, such as "/items/0/id"')
    return Reference(str(step), path)


class Source:
    """A finished step's result, as references see it."""

    def __init__(self, result: Json) -> None:
        self._result = result

    @cached_property
    def _documents(self) -> list[Any]:
        """Best first. The text is tried too, since servers wrap JSON text in a structured {"result": text}."""
        structured = self._result.get("structuredContent")
        documents = [] if structured is None else [structured]
        texts = [block.get("text", "") for block in self._result.get("content") or () if block.get("type") == "text"]
        parsed = []
        with suppress(ValueError):
            for text in texts:
                parsed.append(parse_json(text))
        if len(parsed) == len(texts) > 1:
            # Some servers send an array as one block an item.
            documents.append(parsed)
        return [*documents, parsed[0] if parsed else "\n".join(texts)]

    def at(self, path: str) -> Any:
        """The value at a JSON Pointer. The LookupError says what is there instead."""
        failures = []
        for document in self._documents:
            try:
                return _follow(document, path)
            except LookupError as error:
                failures.append(error)
        raise failures[0]


def _follow(node: Any, path: str) -> Any:
    reached = ""
    for token in path.split("/")[1:]:
        key = token.replace("~1", "/").replace("~0", "~")
        if isinstance(node, dict) and key in node:
            node = node[key]
        elif isinstance(node, list) and _INDEX.fullmatch(key) and int(key) < len(node):
            node = node[int(key)]
        else:
            raise LookupError(f"{reached or 'the result'} is {_outline(node)}")
        reached += f"/{token}"
    return node


def _outline(node: Any) -> str:
    if isinstance(node, dict):
        return f"an object with the keys {brief(list(node), 300)}"
    return f"an array of {len(node)} items" if isinstance(node, list) else named(node)
