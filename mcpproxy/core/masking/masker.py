"""Replacing known secrets in any JSON value by masks that name them, and keeping those masks from going back."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar, cast

from mcpproxy.core.masking.masks import MASK, MaskInInputs, mask_for, masks_in
from mcpproxy.core.masking.spellings import Spellings, spellings_of
from mcpproxy.core.masking.walks import rebuilt, runs_of_text
from mcpproxy.core.offload import offload_if_large

# A shorter secret, such as the password "postgres", would change ordinary words in results.
MIN_RESULT_LENGTH = 12
# A value that is only guessed to be a secret is not worth the damage to a message below this length.
MIN_LITERAL_LENGTH = 4
T = TypeVar("T")
Table = Mapping[Spellings, str]
"""Secrets, each with its mask."""

_TOKEN_MASK = re.compile(r"\[secret [\w.-]+/(access|refresh)_token\]")


class Masker:
    """Safe to share between threads: a table is replaced, never changed."""

    def __init__(self) -> None:
        self._in_results: Table = {}
        self._in_diagnostics: Table = {}
        self._known: set[str] = set()
        self._ours: set[str] = set()
        self._lock = threading.Lock()
        self.stored_names: Callable[[], Iterable[str]] = tuple
        """Gives the names in the keyring, whose masks may have come from another window or an earlier run."""

    def add(self, name: str, value: str) -> None:
        """Know a keyring secret or a token."""
        if not value.strip() or value in self._known:
            return
        entries = dict.fromkeys(spellings_of(value, MIN_RESULT_LENGTH), mask_for(name))
        with self._lock:
            self._in_diagnostics = {**self._in_diagnostics, **entries}
            if len(value) >= MIN_RESULT_LENGTH:
                self._in_results = {**entries, **self._in_results}
            self._known.add(value)
            self._ours.add(mask_for(name))

    def add_literal(self, name: str, value: str) -> None:
        """Know a value from a server's settings that looks secret. Results keep it."""
        if len(value.strip()) >= MIN_LITERAL_LENGTH and Spellings(value) not in self._in_diagnostics:
            entries = dict.fromkeys(spellings_of(value, MIN_RESULT_LENGTH), mask_for(name))
            with self._lock:
                self._in_diagnostics = {**entries, **self._in_diagnostics}

    def masks_results(self) -> bool:
        return bool(self._in_results)

    def result(self, value: T) -> T:
        """Mask what a server returned or listed. The same object comes back if it holds no secret."""
        return self._mask(value, self._in_results)

    def diagnostic(self, value: T) -> T:
        """Mask an error, a log line or a server's stderr."""
        return self._mask(value, self._in_diagnostics)

    def find_mask(self, value: object) -> str | None:
        """One of our own masks in a JSON value. Other text of that shape, such as "[secret santa]", is none."""
        found = {mask for run in runs_of_text(value) for mask in masks_in(run)}
        if not found:
            return None
        ours = self._ours | set(map(mask_for, self.stored_names()))
        return min((mask for mask in found if mask in ours or _TOKEN_MASK.fullmatch(mask)), default=None)

    async def refuse_masks(self, value: object) -> None:
        """Raise MaskInInputs if a value that is bound for a server holds one of our masks."""
        if mask := await offload_if_large(value, self.find_mask, value):
            raise MaskInInputs(mask)

    def _mask(self, value: T, table: Table) -> T:
        if not table:
            return value
        found: dict[str, str] = {}
        for run in runs_of_text(value):
            for spellings, mask in table.items():
                for form in spellings.found_in(run):
                    replacement = spellings.replacement(form, mask)
                    # One secret may be the base64 of another, and then the plain mask says more.
                    if replacement == mask or form not in found:
                        found[form] = replacement
                    self._ours.add(mask)
        if not found:
            return value
        long = {form: mask for form, mask in found.items() if len(form) >= MIN_RESULT_LENGTH}
        masks = set(table.values())
        masked = rebuilt(value, lambda text: _replace(text, found, masks), lambda key: _replace(key, long, masks))
        return cast(T, masked)


def _replace(text: str, found: Mapping[str, str], masks: set[str]) -> str:
    """Where secrets overlap, all that any of them covers goes."""
    spans = []
    for form, mask in found.items():
        start = text.find(form)
        while start >= 0:
            spans.append((start, -len(form), mask))
            start = text.find(form, start + max(len(form) // 2, 1))
    if not spans:
        return text
    # A mask stands for itself, so that masking twice leaves a short secret in its name alone.
    long = [form for form in found if len(form) >= MIN_RESULT_LENGTH]
    for match in MASK.finditer(text):
        if match[0] in masks and not any(form in match[0] for form in long):
            spans.append((match.start(), -len(match[0]), match[0]))
    pieces, done = [], 0
    for start, negative_length, mask in sorted(spans):
        if (end := start - negative_length) > done:
            pieces += [text[done:start], mask]
            done = end
    return "".join([*pieces, text[done:]])
