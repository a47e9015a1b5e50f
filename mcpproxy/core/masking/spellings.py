"""The ways in which a program is likely to echo a secret."""

from __future__ import annotations

import base64
import json
import re
from dataclasses import dataclass
from functools import cached_property

_PEM_BODY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(.+?)-----END", re.DOTALL)
# What may stand between two characters of a key that was wrapped, indented or escaped anew.
_LINE_BREAK = r"(?:\s|\\+[nrt]|\\+(?=/))*+"
_ANCHOR_LENGTH = 16
_DIGIT = "[A-Za-z0-9+/]"
_ENTITIES = {"&": "amp", "<": "lt", ">": "gt", '"': "quot", "'": "apos"}


@dataclass(frozen=True)
class Spellings:
    """Finds one secret in text, as it is and in the escapes of JSON, Python, URLs, HTML and XML."""

    value: str

    def found_in(self, text: str) -> set[str]:
        """The spellings that occur in `text`."""
        if self._anchor not in text:
            return set()
        found = {form for form in self._escaped if form in text}
        if self._in_url and ("%" in text or "+" in text):
            found.update(self._in_url.findall(text))
        if self._in_markup and "&" in text:
            found.update(self._in_markup.findall(text))
        return found

    def replacement(self, spelling: str, mask: str) -> str:
        """What takes the place of a spelling that was found."""
        return mask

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
        # Windows turns the slashes of whatever it takes for a path.
        turned = self.value.replace("/", "\\")
        as_path = {turned, repr(turned)[1:-1], json.dumps(turned)[1:-1]}
        return {self.value, repr(self.value)[1:-1], *forms, *twice, *as_path}

    @cached_property
    def _in_url(self) -> re.Pattern[str] | None:
        needed = re.search(r"[^A-Za-z0-9_.-]", self.value)
        return re.compile("".join(map(_url_character, self.value))) if needed else None

    @cached_property
    def _in_markup(self) -> re.Pattern[str] | None:
        needed = not (self.value.isascii() and _ENTITIES.keys().isdisjoint(self.value))
        return re.compile("".join(map(_markup_character, self.value))) if needed else None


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


@dataclass(frozen=True)
class WideSpellings(Spellings):
    """Finds a secret of a UTF-16 file that was read as UTF-8, so that a zero stands between its characters."""

    def found_in(self, text: str) -> set[str]:
        return {self._wide} if "\0" in text and self._wide in text else set()

    @cached_property
    def _wide(self) -> str:
        return self.value.encode("utf-16-le", "replace").decode(errors="replace").removesuffix("\0")


@dataclass(frozen=True)
class HexSpellings(Spellings):
    """Finds a secret's bytes in hexadecimal, as a database shows a blob."""

    def found_in(self, text: str) -> set[str]:
        return {form for form in self._forms if form in text}

    def replacement(self, spelling: str, mask: str) -> str:
        """The text stays hexadecimal, and holds the mask."""
        digits = mask.encode().hex()
        return digits.upper() if spelling.isupper() else digits

    @cached_property
    def _forms(self) -> set[str]:
        digits = self.value.encode(errors="replace").hex()
        return {digits, digits.upper()}


@dataclass(frozen=True)
class Base64Spellings(Spellings):
    """Finds a secret in base64, such as a file's blob, with `lead` other bytes before it in its first group of three.

    A spelling is whole groups of digits, and so is its replacement. The text thus stays base64, and holds the mask.
    """

    lead: int

    def found_in(self, text: str) -> set[str]:
        # A line break can spoil only one of two short neighbours.
        core, middle = self._core, len(self._core) // 2
        if core[:middle][-_ANCHOR_LENGTH:] not in text and core[middle:][:_ANCHOR_LENGTH] not in text:
            return set()
        found = set()
        for match in self._to_end_of_group.finditer(text):
            if before := self._start_of_group.search(text, max(match.start() - 80, 0), match.start()):
                found.add(before[0] + match[0])
        return {spelling for spelling in found if _decoded(spelling).startswith(self._bytes, self.lead)}

    def replacement(self, spelling: str, mask: str) -> str:
        decoded, filled = _decoded(spelling), mask.encode()
        filled += b" " * ((len(self._bytes) - len(filled)) % 3)
        digits = base64.b64encode(decoded[: self.lead] + filled + decoded[self.lead + len(self._bytes) :]).decode()
        return digits if spelling.endswith("=") else digits.rstrip("=")

    @cached_property
    def _bytes(self) -> bytes:
        return self.value.encode(errors="replace")

    @property
    def _shared_digits(self) -> int:
        """How many digits of the first group depend on the bytes before the secret."""
        return self.lead and self.lead + 1

    @cached_property
    def _core(self) -> str:
        """The digits that depend on the secret alone."""
        data = bytes(self.lead) + self._bytes
        return base64.b64encode(data).decode()[self._shared_digits : len(data) * 8 // 6]

    @cached_property
    def _start_of_group(self) -> re.Pattern[str]:
        return re.compile(rf"(?:{_DIGIT}{_LINE_BREAK}){{{self._shared_digits}}}\Z")

    @cached_property
    def _to_end_of_group(self) -> re.Pattern[str]:
        rest = -(self._shared_digits + len(self._core)) % 4
        core = _LINE_BREAK.join(map(re.escape, self._core))
        return re.compile(f"{core}(?:{_LINE_BREAK}(?:{_DIGIT}|=)){{0,{rest}}}")


def spellings_of(value: str, shortest_part: int) -> set[Spellings]:
    """Those of a value, of the token behind its scheme, and of each private key in it, whole and line by line."""
    found = {Spellings(value), Spellings(value.strip())}
    if scheme := re.fullmatch(r"(?i:bearer|basic|token) +(\S+)", value.strip()):
        found |= {Spellings(scheme[1])} if len(scheme[1]) >= shortest_part else set()
    if len(bare := scheme[1] if scheme else value.strip()) >= shortest_part:
        found |= {WideSpellings(bare), HexSpellings(bare)}
        found |= {Base64Spellings(form, lead) for form in (bare, json.dumps(bare)[1:-1]) for lead in range(3)}
    for body in _PEM_BODY.findall(value):
        lines = re.sub(r"\\+[nr]", " ", body).split()
        found |= {Spellings(line) for line in lines if len(line) >= shortest_part}
        if len(whole := "".join(lines)) >= shortest_part:
            found.add(KeySpellings(whole))
    return found


def _decoded(spelling: str) -> bytes:
    digits = re.sub(r"\\+[nrt]|[\s\\=]", "", spelling)
    # A lone digit at the end holds no whole byte.
    return base64.b64decode((digits[:-1] if len(digits) % 4 == 1 else digits) + "==")


def _markup_character(character: str) -> str:
    """A pattern for one character, as an entity or not: each library escapes a different set."""
    if character.isascii() and character.isalnum():
        return character
    name = f"|{_ENTITIES[character]}" if character in _ENTITIES else ""
    return f"(?:&(?i:#0*{ord(character)}|#x0*{ord(character):x}{name});|{re.escape(character)})"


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
