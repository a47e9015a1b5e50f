"""The words of a task or tool, and the text that stands for a tool before each model."""

from __future__ import annotations

import re
import unicodedata

from mcpproxy.core.types import Tool

# No stage reads further into a description than this.
MAX_DESCRIPTION_CHARS = 2000
MAX_PARAMETERS = 40

# Scripts written without spaces: Thai, Lao, Myanmar, Khmer, kana, Han; and Hangul, whose particles join the word.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0002fa1f"
# Python's \w leaves out combining marks, which would cut Indic, Arabic and Hebrew words into pieces.
_MARKS = "\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0966-\u0dff"
# Slow to compile, so that is left to its first use.
_WORD = f"([{_UNSPACED}]+)|((?:[^\\W_{_UNSPACED}]|[{_MARKS}])+)"
_ASCII_WORD = re.compile("[a-z0-9]+")
_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_SEPARATORS = re.compile(r"[\W_]+")
# Said of the tool itself, and not of the packages that it finds or of one of its parameters.
_DEPRECATED = re.compile(
    r"(?:^|[.!] |[\[(*])\W*DEPRECATED\b|(?i:^\W*deprecated\b|\b(?:this(?: tool| function| endpoint)?) is deprecated)"
)
_PACKAGING = frozenset({"mcp", "server"})


def words(text: str) -> list[str]:
    """Lower-case words in any script. camelCase is split; a run with no spaces gives its overlapping pairs."""
    if text.isascii():
        return _ASCII_WORD.findall(_HUMP.sub(" ", text).lower())
    found = []
    for run, word in re.findall(_WORD, _HUMP.sub(" ", unicodedata.normalize("NFKC", text)).casefold()):
        if word:
            found.append(word)
        else:
            found.extend(run[i : i + 2] for i in range(max(1, len(run) - 1)))
    return found


def tidy(text: str) -> str:
    """One line, without the lone surrogates that JSON allows and a tokenizer refuses."""
    return " ".join(text.encode(errors="replace").decode().split())


def spoken(name: str) -> str:
    """`getUser_info` as `get user info`."""
    return _SEPARATORS.sub(" ", _HUMP.sub(" ", name[:200])).lower().strip()


def app_name(server: str) -> str:
    """A server's name without the words that every server's has."""
    parts = spoken(server).split()
    return " ".join([part for part in parts if part not in _PACKAGING] or parts)


def description(tool: Tool) -> str:
    """What the tool says about itself; its title where it says nothing."""
    title = tool.definition.get("title") or tool.annotations.get("title")
    return tidy((tool.description or (title if isinstance(title, str) else ""))[:MAX_DESCRIPTION_CHARS])


def is_deprecated(tool: Tool) -> bool:
    said = tool.description[:MAX_DESCRIPTION_CHARS]
    return "deprecated" in said.lower() and bool(_DEPRECATED.search(said))


def parameters(tool: Tool) -> dict[str, str]:
    """Each parameter's name, with its description and the values it allows."""
    properties = tool.input_schema.get("properties")
    found = {}
    for name, schema in list(properties.items() if isinstance(properties, dict) else ())[:MAX_PARAMETERS]:
        about, choices = (schema.get("description"), schema.get("enum")) if isinstance(schema, dict) else (None, None)
        parts = [about, *(choices[:20] if isinstance(choices, list) else ())]
        found[name] = " ".join(part[:200] for part in parts if isinstance(part, str))
    return found


def heading(tool: Tool) -> str:
    return f"{app_name(tool.server)}: {spoken(tool.name)}"


def passage(tool: Tool) -> str:
    names = ", ".join(map(spoken, parameters(tool)))
    return f"{heading(tool)}. {description(tool)}" + (f" Parameters: {names}" if names else "")
