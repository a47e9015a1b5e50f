"""Telling the words that a README leaves for the reader to replace from real values."""

from __future__ import annotations

import re

_NOUN = r"(?:key|token|secret|password|id|name|url|host|domain|path|dir|directory|folder|email|org|pat|here)"
# Slow to compile, so that is left to its first use.
_PLACEHOLDER = rf"""
      <[a-z][\w\ .-]{{1,60}}>(?!.*</)                                       # <token>, unless it is markup
    | \{{\{{\ *[a-z][\w.-]{{1,60}}\ *\}}\}}                                 # {{{{api_key}}}}
    | \[your[\w\ -]{{1,60}}\]
    | (?<![a-z\d])(?:your|insert|replace|enter|paste)(?:[_\ -][a-z\d]{{1,15}}){{0,5}}[_\ -]{_NOUN}(?![a-z\d])
    | (?<![\w-])(?:[a-z]{{1,15}}[_-]){{1,5}}here(?![\w-])                   # API_KEY_HERE
    | (?<![\w-])(?:replace[_-]?me|placeholder)(?![\w-])
    | (?<![\w-])(?:[a-z]{{1,8}}[_-]){{0,2}}(?:x{{4,}}(?:-x+)*|(?<=[_-])\.\.\.)(?![\w-])    # ghp_xxxx and sk-...
    | (?:[a-z]:)?(?:[/\\](?:absolute|full))?[/\\]path[/\\]to[/\\][^\s"']*
    | [/\\](?:users|home)[/\\](?:username|yourname|you)(?![\w.-])
    """


def placeholders_in(text: str) -> list[str]:
    """Such as YOUR_API_KEY, <token> and /path/to/folder. What is inside a `${…}` is a name, and never one."""
    return re.findall(_PLACEHOLDER, re.sub(r"\$\{[^{}]*\}", " ", text), re.IGNORECASE | re.VERBOSE)
