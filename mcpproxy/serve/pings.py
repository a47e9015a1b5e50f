"""Answering a client's pings as they are read.

A ping asks only whether the proxy is alive. On the usual way it would wait for every large message before it to be
parsed, and for each other call to take several steps. It still waits for the event loop, so a stuck proxy is silent.
"""

from __future__ import annotations

from collections.abc import Callable

from mcpproxy.core.types import Json
from mcpproxy.protocol import wire

# A longer line is left to the usual way.
PING_BYTES = 2048


class PingFilter:
    """Takes the pings that it has answered out of a stream of bytes, and leaves the rest as it is."""

    def __init__(self, result_for: Callable[[Json], Json | None], post: Callable[[bytes], None]) -> None:
        """`result_for` gets a ping's parameters, and gives None to leave it in the stream."""
        self._result_for, self._post = result_for, post
        self._begun = b""
        """The start of a line that may yet be a ping."""
        self._in_long_line = False

    def __call__(self, chunk: bytes) -> bytes:
        """An empty chunk is the end of the stream, and gives up what was held back."""
        data, self._begun = self._begun + chunk, b""
        if not chunk:
            return data
        *lines, rest = data.split(b"\n")
        first = 1 if self._in_long_line else 0
        kept = lines[:first] + [line for line in lines[first:] if not self._answered(line)]
        self._in_long_line = (self._in_long_line and not lines) or len(rest) >= PING_BYTES
        if not self._in_long_line:
            self._begun, rest = rest, b""
        return b"\n".join([*kept, rest])

    def _answered(self, line: bytes) -> bool:
        try:
            message = wire.parse(line) if len(line) < PING_BYTES and b'"ping"' in line else None
        except ValueError:
            return False
        match message:
            case {"jsonrpc": "2.0", "method": "ping", "id": number, **rest} if type(number) in (int, str):
                params = rest.get("params", {})
                if isinstance(params, dict) and (result := self._result_for(params)) is not None:
                    self._post(wire.encode({"jsonrpc": "2.0", "id": number, "result": result}))
                    return True
        return False
