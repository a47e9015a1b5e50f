"""The ways in which a program is likely to echo a secret."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from functools import cached_property

_PEM_BODY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(.+?)-----END", re.DOTALL)
# What may stand between two characters of a key that was wrapped, indented or escaped anew.
_LINE_BREAK = r"(?:\s|\\+[nrt]|\\+(?=/))*+"
_ANCHOR_LENGTH = 16


@dataclass(frozen=True)
class Spellings:
    """Finds one secret in text, as it is and in JSON's, Python's and a URL's escapes."""

    value: str

    def found_in(self, text: str) -> set[str]:
        """The spellings that occur in `text`."""
        if self._anchor not in text:
            return set()
        found = {form for form in self._escaped if form in text}
        if self._in_url and ("%" in text or "+" in text):
            found.update(self._in_url.findall(text))
        return found

    @cached_property
    def _anchor(self) -> str:
        """No escape changes letters and digits, so one search for their longest run rules out most texts."""
        return max(re.findall("[A-Za-z0-9]+", self.value), key=len, default="")

    @cached_property
    def _escaped(self) -> set[str]:
        forms = {json.dumps(self.value, ensure_ascii=ascii_only)[1:-1] for ascii_only in (True, False)}
        # PHP escapes the slash, Go the characters of HTML, and .NET also the plus sign and quotes.
        forms |= {form.replace("/", "\\/") for form in forms}
        forms |= {re.sub("[<>&]", lambda match: f"\\u{ord(match[0]):04x}", form) for form in forms}
        forms.add(re.sub(r"[^ -~]|[<>&+'\"`\\]", _as_dotnet_does, self.value))
        twice = {json.dumps(form, ensure_ascii=ascii_only)[1:-1] for form in forms for ascii_only in (True, False)}
        return {self.value, repr(self.value)[1:-1], *forms, *twice}

    @cached_property
    def _in_url(self) -> re.Pattern[str] | None:
        needed = re.search(r"[^A-Za-z0-9_.-]", self.value)
        return re.compile("".join(map(_url_character, self.value))) if needed else None


@dataclass(frozen=True)
class KeySpellings(Spellings):
    """Finds the body of a private key, wherever its lines are broken."""

    def found_in(self, text: str) -> set[str]:
        starts = range(0, min(len(self.value), 8 * _ANCHOR_LENGTH), _ANCHOR_LENGTH)
        if not any(self.value[start : start + _ANCHOR_LENGTH] in text for start in starts):
            return set()
        return set(self._rewrapped.findall(text))

    @cached_property
    def _rewrapped(self) -> re.Pattern[str]:
        return re.compile(_LINE_BREAK.join(map(re.escape, self.value)))


def spellings_of(value: str, shortest_part: int) -> set[Spellings]:
    """Those of a value, of the token behind its scheme, and of each private key in it, whole and line by line."""
    found = {Spellings(value), Spellings(value.strip())}
    if scheme := re.fullmatch(r"(?i:bearer|basic|token) +(\S+)", value.strip()):
        found |= {Spellings(scheme[1])} if len(scheme[1]) >= shortest_part else set()
    for body in _PEM_BODY.findall(value):
        lines = re.sub(r"\\+[nr]", " ", body).split()
        found |= {Spellings(line) for line in lines if len(line) >= shortest_part}
        if len(whole := "".join(lines)) >= shortest_part:
            found.add(KeySpellings(whole))
    return found


def _as_dotnet_does(match: re.Match[str]) -> str:
    escaped = json.dumps(match[0])[1:-1]
    if match[0] in "<>&+'\"`":
        return f"\\u{ord(match[0]):04X}"
    return re.sub(r"(?<=\\u)\w{4}", lambda digits: digits[0].upper(), escaped)


def _url_character(character: str) -> str:
    """A pattern for one character, percent-encoded or not: each library encodes a different set."""
    if character.isascii() and character.isalnum():
        return character
    encoded = "".join(f"%{byte:02x}" for byte in character.encode(errors="replace"))
    return f"(?:(?i:{encoded})|{'[ +]' if character == ' ' else re.escape(character)})"
