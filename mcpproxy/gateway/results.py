"""Cutting a large result where the model can see the cut, and keeping the rest to be paged and searched."""

from __future__ import annotations

import os
import re
from collections import OrderedDict
from contextlib import suppress

from mcpproxy.core.errors import InvalidRequest
from mcpproxy.core.names import OWN_NAME
from mcpproxy.core.types import Json, Tool, compact, text_block
from mcpproxy.protocol import wire

READ_RESULT = Tool(
    OWN_NAME,
    {
        "name": "read_result",
        "inputSchema": {
            "type": "object",
            "properties": {
                "result_id": {"type": "string"},
                "offset": {"type": "integer", "minimum": 0},
                "find": {"type": "string", "maxLength": 1000},
            },
            "required": ["result_id"],
            "additionalProperties": False,
        },
    },
)
# Results are kept in memory only, since they may be private. The oldest go first.
KEPT_RESULTS = 64
KEPT_CHARACTERS = 32 * 2**20
NOTICE_BYTES = 400
MATCH_CONTEXT = 150
MAX_MATCHES = 20


def blocks_of(result: Json) -> list[Json]:
    content = result.get("content")
    return content if isinstance(content, list) else []


def with_notice(result: Json, text: str) -> Json:
    return {**result, "content": [*blocks_of(result), text_block(text)]}


def with_text(result: Json) -> Json:
    """Many clients show a result that has only structured content as empty."""
    if blocks_of(result):
        return result
    structured = result.get("structuredContent")
    return {**result, "content": [] if structured is None else [text_block(compact(structured))]}


def counted_bytes(result: Json) -> int:
    """The bytes that count against the limit: those of the text or of the structured content, whichever are more."""
    text = "".join(filter(None, map(_text_of, blocks_of(result))))
    return max(len(_bytes(text)), len(_bytes(compact(result.get("structuredContent")))))


class KeptResults:
    """The latest results that were cut, in memory."""

    def __init__(self) -> None:
        self._texts: OrderedDict[str, str] = OrderedDict()

    def cut(self, result: Json, limit: int) -> Json:
        """The result itself if its text and its structured content each fit in `limit` bytes, or if that is 0."""
        if not limit:
            return result
        texts = [text for block in blocks_of(result) if (text := _text_of(block)) is not None]
        structured = result.get("structuredContent")
        structure_fits = structured is None or len(wire.encode(structured)) - 1 <= limit
        text_fits = sum(map(len, texts)) <= limit and sum(len(_bytes(text)) for text in texts) <= limit
        if text_fits and structure_fits:
            return result
        content, shown = _first_blocks(blocks_of(result), limit if text_fits else _page_bytes(limit))
        cut = {**result, "content": content}
        if not structure_fits:
            del cut["structuredContent"]
            if not _repeats(structured, texts):
                texts.append(compact(structured))
        whole = "\n".join(texts)
        result_id = f"r_{os.urandom(4).hex()}"
        self._texts[result_id] = whole
        while len(self._texts) > 1 and (
            len(self._texts) > KEPT_RESULTS or sum(map(len, self._texts.values())) > KEPT_CHARACTERS
        ):
            self._texts.popitem(last=False)
        return with_notice(cut, _notice(result_id, shown, len(whole)))

    def read(self, inputs: Json, limit: int) -> Json:
        result_id, offset = inputs["result_id"], int(inputs.get("offset", 0))
        if result_id not in self._texts:
            raise InvalidRequest(f"No result '{result_id[:40]}' is kept: only the latest are, until mcpproxy stops.")
        self._texts.move_to_end(result_id)
        whole, budget = self._texts[result_id], _page_bytes(limit or 48_000)
        if offset > len(whole):
            raise InvalidRequest(f"`offset` is past the end: the result has {len(whole)} characters.")
        if inputs.get("find"):
            return {"content": [text_block(compact(_find(whole, inputs["find"], offset, budget)))], "isError": False}
        page = _head(whole[offset : offset + budget], budget) or whole[offset : offset + 1]
        notice = _notice(result_id, offset + len(page), len(whole))
        return {"content": [text_block(page), text_block(notice)], "isError": False}


def _page_bytes(limit: int) -> int:
    return max(limit - NOTICE_BYTES, limit // 2, 1)


def _bytes(text: str) -> bytes:
    return text.encode(errors="replace")


def _head(text: str, size: int) -> str:
    return _bytes(text[:size])[:size].decode(errors="ignore")


def _text_of(block: object) -> str | None:
    holder = block.get("resource") if isinstance(block, dict) and block.get("type") == "resource" else block
    text = holder.get("text") if isinstance(holder, dict) else None
    return text if isinstance(text, str) else None


def _first_blocks(blocks: list[Json], budget: int) -> tuple[list[Json], int]:
    """Every block without text, and text up to the budget. Also the offset where the kept text goes on."""
    kept, offset, full = [], -1, False
    for block in blocks:
        text = _text_of(block)
        if text is None:
            kept.append(block)
        elif not full:
            head = _head(text, budget)
            full = len(head) < len(text)
            if full and not head:
                # Some model providers reject an empty text block.
                continue
            budget -= len(head.encode())
            offset += 1 + len(head)
            embedded = block.get("type") == "resource"
            kept.append(
                {**block, "resource": {**block["resource"], "text": head}} if embedded else {**block, "text": head}
            )
    return kept, max(offset, 0)


def _repeats(structured: object, texts: list[str]) -> bool:
    """Whether the structured content only says again what the text says, as it usually does."""
    if len(texts) != 1:
        return False
    values = list(structured.values()) if isinstance(structured, dict) else []
    if values == texts:
        return True
    with suppress(ValueError):
        parsed = wire.parse(_bytes(texts[0]))
        return parsed == structured or values == [parsed]
    return False


def _notice(result_id: str, offset: int, total: int) -> str:
    more = offset < total
    advice = (
        f"The result is cut. For more, call use_tool with the name {READ_RESULT.full_name} and the inputs "
        "{result_id, offset: next_offset}, or {result_id, find: text} to search it."
    )
    return compact(
        {
            "notice": advice if more else "The text ends here.",
            "result_id": result_id,
            "next_offset": offset if more else None,
            "total_characters": total,
        }
    )


def _find(whole: str, wanted: str, offset: int, budget: int) -> Json:
    matches: list[Json] = []
    for match in re.compile(re.escape(wanted), re.IGNORECASE).finditer(whole, offset):
        around = whole[max(match.start() - MATCH_CONTEXT, 0) : match.end() + MATCH_CONTEXT]
        found = {"offset": match.start(), "text": around}
        budget -= len(_bytes(compact(found)))
        if matches and (budget < 0 or len(matches) == MAX_MATCHES):
            return {"matches": matches, "next_offset": match.start()}
        matches.append(found)
    return {"matches": matches, "next_offset": None}
