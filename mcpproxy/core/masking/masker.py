"""Replacing known secrets in any JSON value by a placeholder that names them."""

from __future__ import annotations

import json
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar, cast

# A shorter secret, such as the password "postgres", would change ordinary words in results.
MIN_RESULT_LENGTH = 12
# A value that is only guessed to be a secret is not worth the damage to a message below this length.
MIN_LITERAL_LENGTH = 4
T = TypeVar("T")
Table = Mapping[str | re.Pattern[str], str]
"""A secret's spellings, each with its placeholder."""


class Masker:
    """Safe to share between threads: a table is replaced, never changed."""

    def __init__(self) -> None:
        self._in_results: Table = {}
        self._in_diagnostics: Table = {}
        self._lock = threading.Lock()

    def add(self, name: str, value: str) -> None:
        """Know a keyring secret or a token."""
        if not value.strip() or value in self._in_results:
            return
        forms = _forms(name, value)
        with self._lock:
            self._in_diagnostics = {**self._in_diagnostics, **forms}
            if len(value) >= MIN_RESULT_LENGTH:
                self._in_results = {**self._in_results, **forms}

    def add_literal(self, name: str, value: str) -> None:
        """Know a value from a server's settings that looks secret. Results keep it."""
        if len(value.strip()) >= MIN_LITERAL_LENGTH and value not in self._in_diagnostics:
            forms = _forms(name, value)
            with self._lock:
                self._in_diagnostics = {**forms, **self._in_diagnostics}

    def result(self, value: T) -> T:
        """Mask what a server returned or listed. The same object comes back if it holds no secret."""
        return _mask(value, self._in_results)

    def diagnostic(self, value: T) -> T:
        """Mask an error, a log line or a server's stderr."""
        return _mask(value, self._in_diagnostics)


def _forms(name: str, value: str) -> Table:
    """Each spelling in which a program is likely to echo the value, with its placeholder."""
    plain = {value, value.strip()}
    if scheme := re.fullmatch(r"(?i:bearer|basic|token) +(\S{12,})", value.strip()):
        plain.add(scheme[1])
    forms: set[str | re.Pattern[str]] = {*plain}
    for text in plain:
        escaped = {json.dumps(text, ensure_ascii=ascii_only)[1:-1] for ascii_only in (True, False)}
        # PHP escapes the slash, and Go the characters of HTML.
        escaped |= {form.replace("/", "\\/") for form in escaped}
        escaped |= {re.sub("[<>&]", lambda match: f"\\u{ord(match[0]):04x}", form) for form in escaped}
        forms |= escaped | {json.dumps(form)[1:-1] for form in escaped} | {repr(text)[1:-1]}
        if re.search(r"[^A-Za-z0-9_.-]", text):
            forms.add(re.compile("".join(map(_in_url, text))))
    # A placeholder goes inside JSON text too, which a quote would break.
    label = re.sub(r"[^\w./@:+ -]", "_", name)
    return dict.fromkeys(forms, f"[secret {label}]")


def _in_url(character: str) -> str:
    """A pattern for one character, percent-encoded or not: each library encodes a different set."""
    if character.isascii() and character.isalnum():
        return character
    encoded = "".join(f"%{byte:02x}" for byte in character.encode(errors="replace"))
    return f"(?:(?i:{encoded})|{'[ +]' if character == ' ' else re.escape(character)})"


def _find(text: str, table: Table) -> dict[str, str]:
    """The spellings that occur in `text`."""
    found = {}
    may_be_encoded = "%" in text or "+" in text
    for form, placeholder in table.items():
        if isinstance(form, str):
            if form in text:
                found[form] = placeholder
        elif may_be_encoded:
            found.update(dict.fromkeys(form.findall(text), placeholder))
    return found


def _mask(value: T, table: Table) -> T:
    if not table:
        return value
    found = _find("\0".join(_texts(value)), table)
    if not found:
        return value
    # A placeholder maps to itself, so that masking twice leaves a short secret in its name alone.
    kept = {placeholder: placeholder for placeholder in table.values() if not _holds_long(placeholder, found)}
    choices = {**kept, **found}
    pattern = re.compile("|".join(map(re.escape, sorted(choices, key=len, reverse=True))))

    def in_value(text: str) -> str:
        return pattern.sub(lambda match: choices[match[0]], text)

    def in_key(text: str) -> str:
        return in_value(text) if _holds_long(text, found) else text

    return cast(T, _rebuild(value, in_value, in_key))


def _holds_long(text: str, forms: Mapping[str, str]) -> bool:
    return any(len(form) >= MIN_RESULT_LENGTH and form in text for form in forms)


def _is_long_number(item: object) -> bool:
    return type(item) is int and 10 ** (MIN_RESULT_LENGTH - 1) <= item < 10**100


def _texts(value: object) -> Iterator[str]:
    # Both walks use a stack of their own, as a server chooses how deep its JSON is.
    stack = [value]
    while stack:
        item = stack.pop()
        if isinstance(item, str):
            yield item
        elif isinstance(item, dict):
            stack += item
            stack += item.values()
        elif isinstance(item, list | tuple):
            stack += item
        elif _is_long_number(item):
            yield str(item)


def _rebuild(value: object, in_value: Callable[[str], str], in_key: Callable[[str], str]) -> object:
    root = [value]
    stack: list[tuple[Any, Any]] = [(root, 0)]
    while stack:
        parent, place = stack.pop()
        item = parent[place]
        if isinstance(item, str):
            parent[place] = in_value(item)
        elif isinstance(item, dict):
            table = parent[place] = {in_key(key) if isinstance(key, str) else key: v for key, v in item.items()}
            stack += ((table, key) for key in table)
        elif isinstance(item, list | tuple):
            items = parent[place] = list(item)
            stack += ((items, index) for index in range(len(items)))
        elif _is_long_number(item) and (masked := in_key(str(item))) != str(item):
            parent[place] = masked
    return root[0]
