"""The int8 models on onnxruntime. One unpadded sequence a run, so a result never depends on its neighbours.

A run uses only the calling thread and releases the GIL; callers get parallelism by running several at once.
"""

from __future__ import annotations

import ctypes
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from mcpproxy.core.errors import ProxyError
from mcpproxy.core.types import Tool
from mcpproxy.search import text
from mcpproxy.search.models import install
from mcpproxy.search.onnx_runtime import load_onnxruntime

Floats = NDArray[np.float32]
T = TypeVar("T")

WIDTH = 384
TASK_TOKENS = 128
TOOL_TOKENS = 128
PAIR_TASK_TOKENS = 48
PAIR_TOOL_TOKENS = 56


class ModelsUnavailable(ProxyError):
    """The models are missing or cannot be loaded; the message says how to get them."""


class Tokenizer:
    """Turns text into a model's token ids."""

    def __init__(self, folder: Path) -> None:
        import tokenizers

        self._compiled = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
        self.start, self.end = self._compiled.encode("").ids

    def __call__(self, words: str, limit: int) -> list[int]:
        # Text that spells a control token, such as "[SEP]", is only text.
        return self._compiled.encode(words, add_special_tokens=False, encode_special_tokens=True).ids[:limit]

    def knows(self, word: str) -> bool:
        return self._compiled.token_to_id(word) is not None


class Network:
    """One ONNX graph, ready to run."""

    def __init__(self, folder: Path, *, shared: bool) -> None:
        """`shared` weights are read from the mapped file, which all proxies share; others are copied and faster."""
        onnxruntime = load_onnxruntime()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.enable_mem_pattern = False
        options.log_severity_level = 4
        options.add_session_config_entry("session.disable_prepacking", str(int(shared)))
        self._session = onnxruntime.InferenceSession(
            str(folder / "model.onnx"), options, providers=["CPUExecutionProvider"], enable_fallback=False
        )

    def __call__(self, **inputs: list[int]) -> Floats:
        feed = {name: np.array([values], np.int64) for name, values in inputs.items()}
        return cast(Floats, self._session.run(None, feed)[0].ravel())


class Embedder:
    """Turns a task or a tool into a vector."""

    def __init__(self, network: Network, tokenizer: Tokenizer) -> None:
        self._network, self._tokenizer = network, tokenizer

    def tokens(self, words: str, limit: int) -> list[int]:
        return [self._tokenizer.start, *self._tokenizer(words, limit), self._tokenizer.end]

    def embed(self, words: str, limit: int = TASK_TOKENS) -> Floats:
        """A vector of unit length."""
        return self._network(ids=self.tokens(words, limit))

    def embed_tool(self, tool: Tool) -> Floats:
        return self.embed(text.passage(tool), TOOL_TOKENS)


class Reranker:
    """Scores a task and a tool together."""

    def __init__(self, network: Network, tokenizer: Tokenizer) -> None:
        self._network, self.tokenizer = network, tokenizer

    def tokens(self, task: str, passage: str) -> tuple[list[int], list[int]]:
        split = self.tokenizer
        return [split.start, *split(task, PAIR_TASK_TOKENS), split.end], [*split(passage, PAIR_TOOL_TOKENS), split.end]

    def score(self, task: str, tool: Tool) -> float:
        """The log-odds that the tool fits the task."""
        left, right = self.tokens(task, text.passage(tool))
        return float(self._network(ids=left + right, sides=[0] * len(left) + [1] * len(right))[0])


class Models:
    """Loads each model at its first use. One that is in use when it is released lives until that use ends."""

    def __init__(self, models_dir: Path) -> None:
        self._models_dir = models_dir
        self._lock = threading.RLock()
        self._loaded: dict[str, Any] = {}

    def embedder(self) -> Embedder:
        return self._get("embedder", lambda f: Embedder(Network(f / "embedder", shared=True), self._bpe()))

    def bulk_embedder(self) -> Embedder:
        """The same vectors a little sooner, for 30 MB more until it is released."""
        return self._get("bulk", lambda f: Embedder(Network(f / "embedder", shared=False), self._bpe()))

    def reranker(self) -> Reranker:
        return self._get(
            "reranker", lambda f: Reranker(Network(f / "reranker", shared=True), Tokenizer(f / "reranker"))
        )

    def release(self, *names: str) -> None:
        """Drop the named models, or all of them."""
        with self._lock:
            dropped = sum(self._loaded.pop(name, None) is not None for name in names or list(self._loaded))
        if dropped:
            return_memory()

    def _bpe(self) -> Tokenizer:
        return self._get("bpe", lambda folder: Tokenizer(folder / "embedder"))

    def _get(self, name: str, load: Callable[[Path], T]) -> T:
        if (model := self._loaded.get(name)) is not None:
            return cast(T, model)
        with self._lock:
            if name not in self._loaded:
                found = install.status(self._models_dir)
                if not found.ready:
                    raise ModelsUnavailable(found.detail)
                try:
                    self._loaded[name] = load(found.folder)
                except ModelsUnavailable:
                    raise
                except Exception as error:  # Neither library's errors have a narrower base.
                    raise ModelsUnavailable(
                        f"The ranking models could not be loaded ({str(error)[:200]}). Run: mcpproxy models pull"
                    ) from error
                return_memory()
            return cast(T, self._loaded[name])


def return_memory() -> None:
    """glibc keeps freed pages until it is asked to give them back."""
    if sys.platform == "linux":
        with suppress(OSError, AttributeError):
            ctypes.CDLL(None).malloc_trim(0)
