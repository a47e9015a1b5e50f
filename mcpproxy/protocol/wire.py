"""JSON-RPC lines over bytes, as the stream pair that the SDK's dispatcher runs on.

The SDK's own stdio transports have no size limit, hide the child's pid and cross a thread for every line.
This one serves both sides of the proxy. It skips noise, and answers for a message that it must refuse.
"""

from __future__ import annotations

import codecs
import json
import re
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, Self

import anyio
import pydantic_core
from mcp.shared.message import SessionMessage
from mcp_types import (
    INVALID_REQUEST,
    PARSE_ERROR,
    ErrorData,
    JSONRPCError,
    JSONRPCMessage,
    JSONRPCNotification,
    JSONRPCRequest,
    JSONRPCResponse,
)

from mcpproxy.core.types import Json

MAX_MESSAGE_BYTES = 64 * 2**20
# The JSON parser's own limit.
MAX_NESTING = 200
TOO_LARGE = f"a message is larger than the limit of {MAX_MESSAGE_BYTES >> 20} MiB"
UNREADABLE = f"a message is not valid JSON-RPC, or is nested deeper than the limit of {MAX_NESTING} levels"

# The keys of the `_meta` envelope that the modern protocol puts on each message.
ENVELOPE = "io.modelcontextprotocol/"
PROTOCOL_VERSION = ENVELOPE + "protocolVersion"
CLIENT_CAPABILITIES = ENVELOPE + "clientCapabilities"
CLIENT_INFO = ENVELOPE + "clientInfo"
SERVER_INFO = ENVELOPE + "serverInfo"
LOG_LEVEL = ENVELOPE + "logLevel"
SUBSCRIPTION_ID = ENVELOPE + "subscriptionId"
PER_HOP = frozenset({PROTOCOL_VERSION, CLIENT_CAPABILITIES, CLIENT_INFO, LOG_LEVEL})

_ID = rb'"id"\s*:\s*(0|-?[1-9]\d{0,17}|"[\w.:-]{1,100}")'
_ID_FIRST = re.compile(rb'\s*\{\s*(?:"\w+"\s*:\s*"[^"]*"\s*,\s*)*' + _ID)
_ID_LAST = re.compile(_ID + rb'\s*(?:,\s*"\w+"\s*:\s*"[^"]*"\s*)*\}\s*$')
_EDGE = 256


def meta_of(message: Json) -> Json:
    meta = message.get("_meta")
    return meta if isinstance(meta, dict) else {}


def without_meta(message: Json, *keys: str) -> Json:
    """A shallow copy that lacks the given `_meta` keys, and lacks `_meta` if nothing is left of it."""
    copy = {key: value for key, value in message.items() if key != "_meta"}
    if meta := {key: value for key, value in meta_of(message).items() if key not in keys}:
        copy["_meta"] = meta
    return copy


def parse(line: bytes | bytearray) -> Any:
    """Parse JSON as JavaScript would: bad UTF-8 and half a surrogate pair become U+FFFD. Raises ValueError."""
    try:
        return pydantic_core.from_json(line)
    except ValueError:
        try:
            text = json.dumps(json.loads(line.decode(errors="replace"), strict=False), ensure_ascii=False)
        except RecursionError as error:
            raise ValueError(UNREADABLE) from error
        return pydantic_core.from_json(re.sub("[\ud800-\udfff]", "\ufffd", text))


def encode(message: object) -> bytes:
    try:
        return pydantic_core.to_json(message, inf_nan_mode="null") + b"\n"
    except ValueError:
        # Half a surrogate pair, from a file name or an argument, or deeper nesting than pydantic writes.
        return json.dumps(message, separators=(",", ":")).encode() + b"\n"


class LineChannel:
    """Both the read stream and the write stream of one peer.

    `read` returns the next bytes, or none at the end. `write` takes a whole line, and may wait for room.
    """

    def __init__(
        self,
        read: Callable[[], Awaitable[bytes]],
        write: Callable[[bytes], Awaitable[None]],
        on_noise: Callable[[bytes], None] = lambda line: None,
        on_too_large: Callable[[], None] = lambda: None,
    ) -> None:
        self._read, self._write, self._on_noise, self._on_too_large = read, write, on_noise, on_too_large
        self._partial = bytearray()
        self._dropping = False
        self._ready: deque[JSONRPCMessage] = deque()

    async def send(self, item: SessionMessage, /) -> None:
        message = {key: value for key, value in item.message if value is not None or key == "id"}
        if isinstance(item.message, JSONRPCError):
            message["error"] = item.message.error.model_dump(exclude_unset=True)
        await self._write(encode(message))

    async def receive(self) -> SessionMessage:
        while not self._ready:
            chunk = await self._read()
            if not chunk and not self._partial:
                raise anyio.EndOfStream
            *ends, rest = (chunk or b"\n").split(b"\n")
            for end in ends:
                self._grow(end)
                line, dropped, self._partial, self._dropping = self._partial, self._dropping, bytearray(), False
                await (self._refuse_unparsed(line, TOO_LARGE) if dropped else self._take(line, last=not chunk))
            self._grow(rest)
        return SessionMessage(self._ready.popleft())

    def _grow(self, data: bytes) -> None:
        self._partial += data
        if not self._dropping and len(self._partial) > MAX_MESSAGE_BYTES:
            self._dropping = True
            self._on_too_large()
        if self._dropping:
            # The id is at one end or the other.
            del self._partial[_EDGE:-_EDGE]

    async def _take(self, line: bytearray, *, last: bool) -> None:
        if not line.startswith(b"{"):
            line = line.removeprefix(codecs.BOM_UTF8).strip()
            if not line.startswith((b"{", b"[{")):
                self._on_noise(bytes(line[:4096]))
                return
        try:
            value = parse(line)
        except ValueError:
            # Half a line at the end means that the peer died, which its calls should be told instead.
            if not last:
                await self._refuse_unparsed(line, UNREADABLE)
            return
        for item in value if isinstance(value, list) else (value,):
            try:
                self._ready.append(_message(item))
            except ValueError:
                match item:
                    case {"jsonrpc": _, "id": int() | str() as number} if not isinstance(number, bool):
                        await self._refuse(number, UNREADABLE, is_request="method" in item)
                    case _:
                        self._on_noise(bytes(line[:4096]))

    async def _refuse_unparsed(self, line: bytearray, reason: str) -> None:
        head, tail = bytes(line[:_EDGE]), bytes(line[-_EDGE:])
        found = _ID_FIRST.match(head) or _ID_LAST.search(tail)
        if not found or b'"jsonrpc"' not in head + tail:
            self._on_noise(bytes(line[:4096]))
            return
        is_request = b'"method"' in head + tail and not re.search(rb'"(result|error)"', head[:64])
        await self._refuse(json.loads(found[1]), reason, is_request=is_request)

    async def _refuse(self, number: int | str, reason: str, *, is_request: bool) -> None:
        """Answer a request that cannot be read, or fail the call to which the message is the answer."""
        error = ErrorData(code=INVALID_REQUEST if is_request else PARSE_ERROR, message=f"Refused: {reason}.")
        answer = JSONRPCError(jsonrpc="2.0", id=number, error=error)
        if is_request:
            with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                await self.send(SessionMessage(answer))
        else:
            self._ready.append(answer)

    async def __anext__(self) -> SessionMessage:
        try:
            return await self.receive()
        except anyio.EndOfStream:
            raise StopAsyncIteration from None

    def __aiter__(self) -> Self:
        return self

    async def aclose(self) -> None:
        """Whoever made the pipes closes them."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.aclose()


def _message(value: object) -> JSONRPCMessage:
    if not isinstance(value, dict):
        raise ValueError(UNREADABLE)
    if "method" in value:
        return (JSONRPCNotification if value.get("id") is None else JSONRPCRequest).model_validate(value)
    return (JSONRPCResponse if value.get("error") is None else JSONRPCError).model_validate(value)
