"""Names the tools that can supply an id which a tool requires and the task doesn't give.

It reads names, descriptions and output schemas within one server, and says nothing when unsure.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from mcpproxy.core.types import Json, Tool

MAX_SUPPLIERS = 3
MAX_OUTPUT_DEPTH = 6

_ID_WORDS = frozenset({"id", "uuid", "guid", "uid", "gid", "sid", "arn", "identifier", "handle"})
_FINDS = frozenset({"list", "search", "find", "lookup", "query", "resolve", "browse"})
_READS = frozenset({"get", "fetch", "retrieve", "show"})
_MAKES = frozenset({"create", "start", "open", "new", "launch", "submit"})
# Making one of these is the usual way to get its id. Nobody should create an invoice in order to delete one.
_TRANSIENT = frozenset({"session", "job", "connection", "transaction", "sandbox", "browser", "upload", "export"})
# These narrow a listing without making it a listing of something else.
_NEUTRAL = frozenset({"available", "supported", "recent", "my", "user", "top", "accessible", "active", "current"})
_LINKS = frozenset({"by", "for", "in", "of", "from", "to", "with", "on", "at", "near"})
_FILLER = frozenset({"tool", "api", "mcp", "v1", "v2", "v3", "all", "detail", "info", "id"})
_WORD = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*|\d+")
_MENTION = re.compile(r"[A-Za-z][A-Za-z0-9_.-]*[A-Za-z0-9]")
_SOURCE_CUE = re.compile(r"\b(?:from|by|via|use|using|call|see|through|with|returned|obtain\w*)\b|[从由通]", re.I)
_NAMED_ID = re.compile(r"^(?:the )?([a-z]+) (?:id|uuid|identifier)\b", re.I)
_TOKEN = re.compile(r"[#@]?[A-Za-z0-9][A-Za-z0-9_:/-]*")
_QUANTITY = re.compile(
    r"\d{1,3}|(?:19|20)\d\d(?:-\d\d){0,2}|\d+(?::\d\d)?(?:st|nd|rd|th|[ap]m|[kmgt]b?|km|[hds])?", re.I
)


class Needs:
    """Finds suppliers of ids among a fixed set of tools."""

    def __init__(self, tools: Sequence[Tool]) -> None:
        self._tools = tools
        self._servers: dict[str, list[_Reading]] = {}

    @cached_property
    def _by_server(self) -> dict[str, list[Tool]]:
        groups: dict[str, list[Tool]] = {}
        for tool in self._tools:
            groups.setdefault(tool.server, []).append(tool)
        return groups

    def of(self, task: str, tool: Tool) -> dict[str, list[str]]:
        """For each required id that `task` lacks, the full names of the tools that can supply it, best first."""
        reading = _Reading(tool)
        wanted = reading.handles
        if not wanted:
            return {}
        if tool.server not in self._servers:
            self._servers[tool.server] = [_Reading(other) for other in self._by_server.get(tool.server, ())]
        others = [other for other in self._servers[tool.server] if other.tool.name != tool.name]
        given = _given(task, wanted)
        context = _context(reading, others)
        found = {handle.parameter: _suppliers(handle, others, context) for handle in wanted if handle not in given}
        return {parameter: names for parameter, names in found.items() if names}


@dataclass(frozen=True)
class _Handle:
    """A required parameter that identifies a thing: `pullRequestId` has the entity ("pull", "request")."""

    parameter: str
    entity: tuple[str, ...]
    description: str


class _Reading:
    """What a tool's definition says about the things it takes and gives."""

    def __init__(self, tool: Tool) -> None:
        self.tool = tool
        self.words = _words(tool.name)

    @cached_property
    def subject(self) -> tuple[str, ...]:
        """The thing that the name is about, as written: ("cards",) for `get_cards_by_list_id`."""
        words = [word for word in self.words if _singular(word) not in _FILLER]
        words = words[: next((at for at, word in enumerate(words) if at and word in _LINKS), len(words))]
        if self.verb in words:
            words.remove(self.verb)
        return tuple(words)

    @cached_property
    def verb(self) -> str:
        return next((word for word in self.words if word in _FINDS | _READS | _MAKES), "")

    @cached_property
    def handles(self) -> list[_Handle]:
        schema = self.tool.input_schema
        required, properties = schema.get("required"), schema.get("properties")
        if not isinstance(required, list) or not isinstance(properties, dict):
            return []
        found = (self._handle(name, properties.get(name)) for name in required if isinstance(name, str))
        return [handle for handle in found if handle]

    def _handle(self, name: str, rule: Any) -> _Handle | None:
        words = [_singular(word) for word in _words(name)]
        if not isinstance(rule, dict) or rule.keys() & {"enum", "const", "default"}:
            return None
        if not words or words[-1] not in _ID_WORDS:
            return None
        description = str(rule.get("description", ""))
        # A bare `id` is that of what its description names ("Group ID"), else of what the tool is about.
        named = [_singular(word.lower()) for word in _NAMED_ID.findall(description)]
        own = [_singular(word) for word in self.words]
        entity = words[:-1] or [word for word in named if word in own] or [*map(_singular, self.subject[-1:])]
        return _Handle(name, tuple(entity), description) if entity else None

    @cached_property
    def outputs(self) -> set[tuple[str, ...]]:
        return {tuple(map(_singular, _words(name))) for name in _fields(self.tool.definition.get("outputSchema"))}

    def requires(self, handle: _Handle) -> bool:
        return any(own.entity[-1] == handle.entity[-1] for own in self.handles)

    def supplies(self, handle: _Handle, context: set[str]) -> int:
        """How directly this tool gives such an id: 3 it finds them, 2 it returns them, 1 it makes one, 0 it doesn't."""
        subject = tuple(map(_singular, self.subject))
        size = len(handle.entity)
        # A qualifier that the needy tool never mentions is another kind of thing: Slack channels for a Teams call.
        if subject[-size:] == handle.entity and context.issuperset(subject[:-size]):
            plural = subject[-1] != self.subject[-1]
            if self.verb in _FINDS or (self.verb in _READS and (plural or "list" in self.words)):
                return 3
            if self.verb in _MAKES and handle.entity[-1] in _TRANSIENT:
                return 1
        return 2 if (*handle.entity, "id") in self.outputs and self.verb in _FINDS | _READS else 0


def _context(needy: _Reading, others: list[_Reading]) -> set[str]:
    """The words that may qualify a supplier's subject: the needy tool's own, and a prefix that most tools share."""
    tool = needy.tool
    texts = [
        tool.server,
        tool.name,
        tool.summary(200),
        *(f"{own.parameter} {own.description}" for own in needy.handles),
    ]
    prefixes = Counter(word for other in others for word in other.words[:1])
    shared = [word for word, count in prefixes.items() if 2 * count > len(others) > 1]
    return {*map(_singular, [*_words(" ".join(texts)), *shared]), *_NEUTRAL}


def _suppliers(handle: _Handle, others: list[_Reading], context: set[str]) -> list[str]:
    usable = [other for other in others if not other.requires(handle)]
    mentioned = set(_MENTION.findall(handle.description)) if _SOURCE_CUE.search(handle.description) else set()
    chosen = [other for other in usable if len(other.words) > 1 and other.tool.name in mentioned]
    if not chosen:
        scores = {other: other.supplies(handle, context) for other in usable}
        best = max(scores.values(), default=0)
        chosen = [other for other, score in scores.items() if score == best > 0]
        # A supplier that needs further ids only moves the problem.
        fewest = min((len(other.handles) for other in chosen), default=0)
        chosen = sorted((other for other in chosen if len(other.handles) == fewest), key=lambda other: len(other.words))
    return [other.tool.full_name for other in chosen[:MAX_SUPPLIERS]]


def _given(task: str, handles: list[_Handle]) -> set[_Handle]:
    """The handles whose value the task may hold. A value that could be anyone's counts for all of them."""
    given: set[_Handle] = set()
    before: list[str] = []
    for token in _TOKEN.findall(task):
        labelled = bool(before) and before[-1] in _ID_WORDS
        label = before[-2:-1] if labelled else before[-1:]
        owners = [handle for handle in handles if [handle.entity[-1]] == label]
        if any(map(str.isdigit, token)):
            if owners or labelled or not _QUANTITY.fullmatch(token):
                given.update(owners or handles)
        elif token[0] == "@" or (labelled and token.lower() not in _LINKS | {"and", "or", "the", "is", "then"}):
            given.update(owners or handles)
        before = [*before[-1:], *map(_singular, _words(token))]
    return given


def _fields(schema: Any, depth: int = 0) -> Iterator[str]:
    if depth > MAX_OUTPUT_DEPTH or not isinstance(schema, dict | list):
        return
    if isinstance(schema, dict) and isinstance(schema.get("properties"), dict):
        properties: Json = schema["properties"]
        yield from properties
    for inner in schema.values() if isinstance(schema, dict) else schema:
        yield from _fields(inner, depth + 1)


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def _singular(word: str) -> str:
    if word.endswith("ies") and len(word) > 4:
        return word[:-3] + "y"
    if word.endswith(("sses", "ches", "shes", "xes")):
        return word[:-2]
    return word[:-1] if word.endswith("s") and not word.endswith(("ss", "us", "is")) else word
