"""The mask that stands for a secret, and finding masks in what is about to go to a server."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterator
from urllib.parse import unquote_plus

from mcpproxy.core.errors import InvalidInputs

MASK = re.compile(r"\[secret ([\w./@:+ -]{1,250})\]")
# A model may escape a mask along with the text around it: for JSON, a pattern, Markdown, a URL, base64 or hex.
_ESCAPED = re.compile(r"\[secret\\* [\w./@:+ \\-]{1,500}\]")
_IN_URL = re.compile(r"secret(?:%20|\+)[\w./@:+%-]{1,750}?(?:%5[Dd]|\])")
# The base64 of "[secret " at each of the three alignments, and how far before it a group of four begins.
_IN_BASE64 = {"W3NlY3JldC": 0, "tzZWNyZXQg": 2, "bc2VjcmV0I": 3}
_IN_HEX = re.compile(r"73656372657420((?:[0-9a-fA-F]{2}){1,250}?)5[dD]")
_BASE64_RUN = re.compile(r"[A-Za-z0-9+/\r\n]{1,400}")


class MaskInInputs(InvalidInputs):
    """Sending the mask would overwrite the secret, and putting the secret back would hand it to another app."""

    def __init__(self, mask: str) -> None:
        super().__init__(
            f"Nothing was sent, because it holds {mask}. That is not the real value: mcpproxy shows it in place of a "
            "secret, and writing it back would destroy the secret. Leave that part out, for example with an edit that "
            "touches only the other lines, or ask the user to make this change. If you must see and pass on the real "
            "value, the user can set mask_secrets = false on the app that returned it."
        )


def mask_for(name: str) -> str:
    # A mask goes inside JSON text too, which a quote would break.
    label = re.sub(r"[^\w./@:+ -]", "_", name)
    return f"[secret {label}]"


def masks_in(text: str) -> Iterator[str]:
    """Whatever has the shape of a mask, in its plain spelling."""
    for match in _ESCAPED.finditer(text):
        yield match[0].replace("\\", "")
    for match in _IN_URL.finditer(text):
        if text.endswith(("[", "%5B", "%5b"), 0, match.start()):
            yield "[" + unquote_plus(match[0])
    for match in _IN_HEX.finditer(text):
        if text.endswith(("5b", "5B"), 0, match.start()):
            yield f"[secret {bytes.fromhex(match[1]).decode(errors='replace')}]"
    for mark, lead in _IN_BASE64.items():
        for match in re.finditer(mark, text) if mark in text else ():
            if run := _BASE64_RUN.match(text, match.start()):
                digits = "A" * lead + "".join(run[0].split())
                decoded = base64.b64decode(digits + "A" * (-len(digits) % 4)).decode(errors="replace")
                if label := re.match(r".{0,3}?secret ([^\]]+)\]", decoded, re.DOTALL):
                    yield f"[secret {label[1]}]"
