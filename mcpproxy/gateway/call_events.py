"""What the activity log keeps of a call."""

from __future__ import annotations

import time

from mcpproxy.core.errors import ProxyError
from mcpproxy.core.types import Json
from mcpproxy.gateway.results import blocks_of
from mcpproxy.stores.activity.events import CallEvent

# Enough that a secret which begins in the first words is whole when the log masks them.
ERROR_CHARACTERS = 70_000


def call_event(name: str, inputs: object, outcome: str, ending: Json | ProxyError | None, started: float) -> CallEvent:
    """`ending` is the result or the error, and None for a call that was cancelled."""
    event = CallEvent(
        kind="call",
        query_id=None,
        tool=name,
        server=name.partition("__")[0],
        outcome=outcome,
        ms=round((time.perf_counter() - started) * 1000, 1),
        input_names=list(inputs) if isinstance(inputs, dict) else [],
    )
    if isinstance(ending, ProxyError):
        event["error"] = ending.message[:ERROR_CHARACTERS]
    elif ending is not None:
        blocks = [block for block in blocks_of(ending) if isinstance(block, dict)]
        event["result_bytes"] = sum(map(_size, blocks))
        if ending.get("isError"):
            event["error"] = next((str(block["text"]) for block in blocks if "text" in block), "")[:ERROR_CHARACTERS]
    return event


def _size(block: Json) -> int:
    """The bytes of a block's text or data. A result with only structured content has that as its text."""
    holder = block["resource"] if isinstance(block.get("resource"), dict) else block
    payloads = (value for key in ("text", "data", "blob", "uri") if isinstance(value := holder.get(key), str))
    return sum(len(text) if text.isascii() else len(text.encode(errors="replace")) for text in payloads)
