"""The calls that wait for the person, and the person's answers. Every mcpproxy process shares them."""

from __future__ import annotations

import dataclasses
import json
import os
import time
import unicodedata
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

from mcpproxy.core.errors import ConfigError, InvalidRequest
from mcpproxy.core.files import StateFile
from mcpproxy.core.paths import Paths
from mcpproxy.core.types import Json, Tool, digest

# How long a request waits for an answer, and an answer for the repeated call.
LIFETIME_SECONDS = 600
MAX_REQUESTS = 50
Answer = Literal["once", "always", "decline"]


@dataclass(frozen=True)
class ApprovalRequest:
    """One call that is put before the person."""

    id: str
    tool: str
    server: str
    definition: str
    """A hash of the tool's definition."""
    call: str
    """A hash of everything that an approval for one call is bound to."""
    inputs: Json | None
    """Kept only until the person has answered."""
    reason: str
    client: str
    description: str
    expires: float
    state: Literal["waiting", "once", "decline"] = "waiting"

    @classmethod
    def of(cls, tool: Tool, inputs: Json, reason: str, client: str, folder: str) -> ApprovalRequest:
        definition = digest(tool.definition)
        # A relative path in the inputs is another file for a proxy in another directory.
        call = digest([tool.full_name, definition, inputs, client, folder])
        expires = time.time() + LIFETIME_SECONDS
        name = f"r_{os.urandom(4).hex()}"
        return cls(name, tool.full_name, tool.server, definition, call, inputs, reason, client, tool.summary(), expires)

    def facts(self) -> dict[str, str]:
        """What the person is told besides the inputs. Each is one line, so none can pose as another."""
        facts = {"Tool": self.tool, "The app says": self.description, "Asked by": self.client, "Why": self.reason}
        return {key: visible(" ".join(text.split())[:500]) for key, text in facts.items() if text}

    def shown_inputs(self) -> str:
        return visible(json.dumps(self.inputs, indent=2, ensure_ascii=False))


def visible(text: str) -> str:
    """Spell out the characters that show as nothing, or that reorder their neighbours, as JSON does."""

    def hidden(c: str) -> bool:
        category = unicodedata.category(c)
        return (category[0] in "CZ" and c not in " \n") or "VARIATION SELECTOR" in unicodedata.name(c, "")

    return text.translate({ord(c): json.dumps(c)[1:-1] if c != "\x7f" else "\\u007f" for c in set(text) if hidden(c)})


@dataclass
class _State:
    requests: dict[str, ApprovalRequest]
    always: dict[str, Json]


class Approvals:
    """The stored requests and answers."""

    def __init__(self, paths: Paths) -> None:
        self._file = StateFile(paths.data / "approvals.json")

    def requests(self) -> list[ApprovalRequest]:
        """The requests that wait, and the answers that no call has used yet; oldest first."""
        return list(self._parse(self._file.read()).requests.values())

    def always(self) -> dict[str, Json]:
        """For each tool that is always approved: its `server`, a hash of its `definition`, and `since`."""
        return self._parse(self._file.read()).always

    def take(self, request: ApprovalRequest) -> Answer | None:
        """The answer that covers this call. One for a single call is used up."""
        state = self._parse(self._file.read())
        if _answered(state, request):
            with self._edit() as current:
                if found := _answered(current, request):
                    del current.requests[found.id]
                    return "once" if found.state == "once" else "decline"
        if state.always.get(request.tool, {}).get("definition") == request.definition:
            return "always"
        return None

    def submit(self, request: ApprovalRequest) -> ApprovalRequest:
        """Put a request before the person, or return the one for the same call that is there already."""
        with self._edit() as state:
            if same := next((other for other in state.requests.values() if other.call == request.call), None):
                return same
            if len(state.requests) >= MAX_REQUESTS:
                raise InvalidRequest(f"{MAX_REQUESTS} calls already wait. Ask the user to run: mcpproxy approve")
            state.requests[request.id] = request
            return request

    def answer(self, request_id: str, answer: Answer) -> None:
        with self._edit() as state:
            request = state.requests.get(request_id)
            if request is None or request.state != "waiting":
                raise InvalidRequest(f"The request {request_id} was answered or has expired. Repeat the call.")
            if answer == "always":
                _approve_always(state, request)
            else:
                expires = time.time() + LIFETIME_SECONDS
                state.requests[request_id] = dataclasses.replace(request, state=answer, inputs=None, expires=expires)

    def approve_always(self, request: ApprovalRequest) -> None:
        with self._edit() as state:
            _approve_always(state, request)

    def revoke(self, names: Collection[str] | None) -> int:
        """Drop what is held under these tool names or request ids, or everything. Returns how many went."""
        with self._edit() as state:
            before = len(state.requests) + len(state.always)
            state.always = {tool: v for tool, v in state.always.items() if names is not None and tool not in names}
            state.requests = {
                key: request
                for key, request in state.requests.items()
                if names is not None and key not in names and request.tool not in names
            }
            return before - len(state.requests) - len(state.always)

    def void(self, tools: Collection[str]) -> None:
        """As `revoke`, but writes nothing where nothing is held."""
        if {*self.always(), *(request.tool for request in self.requests())} & set(tools):
            self.revoke(tools)

    def forget_server(self, name: str) -> None:
        tools = {tool for tool, entry in self.always().items() if entry["server"] == name}
        self.void(tools | {request.tool for request in self.requests() if request.server == name})

    @contextmanager
    def _edit(self) -> Iterator[_State]:
        with self._file.edit() as data:
            state = self._parse(data)
            yield state
            data.update(requests=[vars(request) for request in state.requests.values()], always=state.always)

    def _parse(self, data: Json) -> _State:
        try:
            requests = [ApprovalRequest(**entry) for entry in data.get("requests", [])]
            fields = ("server", "definition", "since")
            always = {tool: {key: entry[key] for key in fields} for tool, entry in data.get("always", {}).items()}
            return _State({request.id: request for request in requests if request.expires > time.time()}, always)
        except (TypeError, KeyError, AttributeError) as error:
            raise ConfigError(f"{self._file.path} is damaged. Move it away, and approve again.") from error


def _answered(state: _State, request: ApprovalRequest) -> ApprovalRequest | None:
    same = (other for other in state.requests.values() if other.call == request.call)
    return next((other for other in same if other.state != "waiting"), None)


def _approve_always(state: _State, request: ApprovalRequest) -> None:
    state.always[request.tool] = {"server": request.server, "definition": request.definition, "since": time.time()}
    state.requests = {
        key: other for key, other in state.requests.items() if other.tool != request.tool or other.state == "decline"
    }
