"""One version of the catalog with its vectors, which are filled in as they are read or made."""

from __future__ import annotations

import hashlib
import threading
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import islice

import numpy as np

from mcpproxy.core.types import Tool
from mcpproxy.search import text
from mcpproxy.search.encoders import TOOL_TOKENS, WIDTH, Floats
from mcpproxy.search.models import recipe

# An update with at most this many new tools goes ahead of any backlog.
SMALL_UPDATE = 64


def vector_key(tool: Tool) -> bytes:
    model = recipe.current().models["embedder"].fingerprint
    return hashlib.sha256(f"{model} {TOOL_TOKENS} {text.passage(tool)}".encode()).digest()[:16]


class Index:
    """A fixed list of tools, and the vectors that they have so far."""

    def __init__(self, tools: Sequence[Tool] = (), before: Index | None = None) -> None:
        self.tools = list(tools)
        known = before._keys if before else {}
        self._keys: dict[Tool, bytes] = {tool: known.get(tool) or vector_key(tool) for tool in self.tools}
        self.rows: dict[bytes, list[int]] = {}
        for row, tool in enumerate(self.tools):
            self.rows.setdefault(self._keys[tool], []).append(row)
        self.vectors = np.zeros((len(self.tools), WIDTH), np.float32)
        self.embedded = np.zeros(len(self.tools), bool)
        self._lock = threading.Lock()

        # Small servers first, so that one huge server doesn't keep the others waiting.
        sizes = Counter(tool.server for tool in self.tools)
        order = [self._keys[tool] for tool in sorted(self.tools, key=lambda tool: sizes[tool.server])]
        new = [key for key in order if key not in before.rows] if before else order
        urgent = (new if len(new) <= SMALL_UPDATE else []) + (before.urgent() if before else [])
        self._urgent: list[bytes] = [key for key in urgent if key in self.rows]
        self._missing = dict.fromkeys(self._urgent + order)
        if before:
            self.fill({key: before.vectors[rows[0]] for key, rows in before.rows.items() if before.embedded[rows[0]]})

    def missing(self, most: int | None = None) -> list[bytes]:
        """Keys with no vector yet, in the order to embed them."""
        with self._lock:
            return list(islice(self._missing, most))

    def urgent(self) -> list[bytes]:
        with self._lock:
            return [key for key in self._urgent if key in self._missing]

    def fill(self, vectors: Mapping[bytes, Floats]) -> None:
        with self._lock:
            for key in vectors.keys() & self._missing.keys():
                for row in self.rows[key]:
                    self.vectors[row] = vectors[key]
                    self.embedded[row] = True
                del self._missing[key]
