"""Cutting servers' instructions no more than is needed: around hidden tools, and to fit one handshake."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

# Clients cut a server's instructions at 2,048 characters.
HANDSHAKE_CHARACTERS = 2000
READ_THE_REST = "Before you first use an app, read its whole instructions: call list_apps with its name as `app`."
_SENTENCE_END = re.compile(r"(?<=[.!?] )(?=[A-Z])|(?<=[。！？])")


def without_mentions(text: str, names: Sequence[str]) -> str:
    """The text less each sentence that names one of these tools. `git_diff_staged` does not name `git_diff`."""
    if not (found := [name for name in names if name in text]):
        return "\n".join(text.splitlines())
    mention = re.compile(rf"(?<![A-Za-z0-9])(?:{'|'.join(map(re.escape, found))})(?!_?[A-Za-z0-9])")
    lines = []
    for line in text.splitlines():
        if not mention.search(line):
            lines.append(line)
        else:
            rest = "".join(part for part in _SENTENCE_END.split(line) if not mention.search(part)).rstrip()
            # A name can hold what looks like the end of a sentence, and a list's number is none.
            if re.search(r"[^\W\d]", rest) and not mention.search(rest):
                lines.append(rest)
    return "\n".join(lines)


def for_direct_list(by_app: Mapping[str, str], can_list: bool) -> str:
    """All apps' instructions in one text. The longest are cut first, and with `can_list` the model is told so."""
    parts = [f"{app}: {text}" for app, text in by_app.items()]
    if len(whole := "\n\n".join(parts)) <= HANDSHAKE_CHARACTERS:
        return whole
    lead = [READ_THE_REST] if can_list else []
    room = HANDSHAKE_CHARACTERS - sum(map(len, lead)) - 2 * len(parts)
    width = next((w for w in range(room, 0, -1) if sum(min(len(part), w) for part in parts) <= room), 0)
    return "\n\n".join([*lead, *(part if len(part) <= width else f"{part[: width - 1]}…" for part in parts if width)])
