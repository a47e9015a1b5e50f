"""What a server sends of its own accord (progress, logs, questions), taken to the call or client that it is for."""

from __future__ import annotations

import itertools
import math
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import anyio
from mcp.shared.exceptions import MCPError

from mcpproxy.core.types import Json
from mcpproxy.protocol import wire
from mcpproxy.protocol.client import CAPABILITY_OF, METHOD_NOT_FOUND, Caller, Client, ClientRefused

# A server applies its roots a moment after it has got them, and says nothing when it is done.
ROOTS_SETTLE_SECONDS = 0.1
ROOTS_WAIT_SECONDS = 5.0
ROOTS_ASK_SECONDS = 1.0
MAX_OPEN_QUESTIONS = 200
_tokens = itertools.count(1)


class Call:
    """One use of a server. Its time limit restarts at each progress report, and stands still during a question."""

    def __init__(self, caller: Caller) -> None:
        self.caller = caller
        # Text, so that the dispatcher never takes it for the id of a request.
        self.token = f"p{next(_tokens)}"
        self.questions = 0
        self.state_is_new = False
        self.has_answered = False
        """Whether the server has had the request once already, and asked for input."""
        self._limit: anyio.CancelScope | None = None
        self._seconds = math.inf

    def time_limit(self, seconds: float) -> anyio.CancelScope:
        self._limit, self._seconds = anyio.CancelScope(), seconds
        self.restart_clock()
        return self._limit

    def restart_clock(self) -> None:
        if self._limit:
            self._limit.deadline = math.inf if self.questions else anyio.current_time() + self._seconds


class Relay:
    def __init__(self, client: Client, mask: Callable[[Any], Any], on_list_changed: Callable[[], None]) -> None:
        self._client, self._mask, self._on_list_changed = client, mask, on_list_changed
        self.calls: dict[str, Call] = {}
        self.on_resource_updated: Callable[[Json], None] = lambda params: None
        self._open_questions = 0
        self._roots_given: anyio.Event | None = None
        self.roots_missed: anyio.Event | None = None
        """Stands while a server has asked for roots in vain, and is set when it asks again."""

    def on_notification(self, method: str, raw: Mapping[str, Any] | None) -> bool:
        """Runs in the order of arrival, so that no result overtakes its own progress."""
        params = self._mask(wire.without_meta(dict(raw or {}), wire.SUBSCRIPTION_ID))
        if method == "notifications/progress":
            if call := self.calls.get(str(params.get("progressToken"))):
                call.restart_clock()
                call.caller.progress(params)
        elif method == "notifications/message":
            listening = [call.caller for call in self.calls.values() if call.caller.log_level]
            (listening[-1] if listening else Caller(self._client)).log(params)
        elif method == "notifications/resources/updated":
            self.on_resource_updated(params)
        elif method.endswith("/list_changed"):
            self._on_list_changed()
        elif method == "notifications/elicitation/complete":
            self._client.notify(method, params)
        return True

    async def on_request(self, context: object, method: str, params: Mapping[str, Any] | None) -> Json:
        """A legacy server's request. It names no call, so it goes with the latest one that isn't already asking."""
        if method == "ping":
            return {}
        calls = list(self.calls.values())
        free = [call for call in calls if not call.questions] or calls
        given = anyio.Event()
        if method == "roots/list":
            if self.roots_missed:
                self.roots_missed.set()
            self._roots_given, self.roots_missed = given, None
        try:
            return await self.ask(free[-1].caller if free else Caller(self._client), calls, method, dict(params or {}))
        except ClientRefused as refusal:
            if method == "roots/list" and not calls and self._client.modern and self._client.supports(method):
                self.roots_missed = anyio.Event()
            raise MCPError(refusal.code, refusal.message, refusal.data) from refusal
        finally:
            given.set()

    async def ask(self, caller: Caller, waiting: list[Call], method: str, params: Json) -> Json:
        if method not in CAPABILITY_OF or not self._client.supports(method, params):
            raise ClientRefused(f"The client does not support {method}.", METHOD_NOT_FOUND)
        if self._open_questions >= MAX_OPEN_QUESTIONS:
            raise ClientRefused(f"{MAX_OPEN_QUESTIONS} requests already wait for the client, which is the limit.")
        self._open_questions += 1
        for call in waiting:
            call.questions += 1
            call.restart_clock()
        try:
            return await caller.ask(method, self._mask(params))
        finally:
            self._open_questions -= 1
            for call in waiting:
                call.questions -= 1
                call.restart_clock()

    async def offer_roots(self, announce: Callable[[], Awaitable[None]]) -> None:
        """A modern client gives roots only during a call. Have a server that asked before one ask again."""
        if missed := self.roots_missed:
            with anyio.move_on_after(ROOTS_ASK_SECONDS):
                await announce()
                await missed.wait()
            self.roots_missed = None
            await self.settle()

    async def settle(self) -> None:
        """Let a new server take in the roots that it asked for, as it would have long before a direct first call."""
        given, self._roots_given = self._roots_given, None
        if given and self.calls:
            with anyio.move_on_after(ROOTS_WAIT_SECONDS):
                await given.wait()
                await anyio.sleep(ROOTS_SETTLE_SECONDS)
