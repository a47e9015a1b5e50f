"""The diagnostic log: stderr and one small rotating file, with secrets masked. MCPPROXY_DEBUG=1 adds detail."""

from __future__ import annotations

import logging
import os
import queue
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mcpproxy.core.files import private_dir
from mcpproxy.core.paths import Paths

MAX_BYTES = 2**20
MAX_RECORD_CHARACTERS = 8000
# Past this many unwritten records, as when the client reads none of our stderr, new ones are dropped.
MAX_WAITING = 1000
FLUSH_SECONDS = 0.5


class _Sink:
    """Writes in a thread of its own, so that a slow disk or a full pipe holds up nobody."""

    def __init__(self, write: Callable[[str], None]) -> None:
        self._write = write
        self._texts: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        self._thread: threading.Thread | None = None

    def put(self, text: str) -> None:
        if self._thread is None:
            self._thread = threading.Thread(target=self._run, name="mcpproxy-log", daemon=True)
            self._thread.start()
        if self._texts.qsize() < MAX_WAITING:
            self._texts.put(text)

    def close(self) -> None:
        if self._thread:
            self._texts.put(None)
            self._thread.join(FLUSH_SECONDS)

    def _run(self) -> None:
        while (text := self._texts.get()) is not None:
            with suppress(OSError, ValueError):
                self._write(text)


class _Handler(logging.Handler):
    """Opens the file for each record. Records are rare, and several proxies share the file."""

    def __init__(self, path: Path, mask: Callable[[str], str], to_stderr: bool) -> None:
        super().__init__()
        self._path, self._mask = path, mask
        self.sinks = [_Sink(self._to_file), *([_Sink(self._to_stderr)] if to_stderr else [])]
        self.setFormatter(logging.Formatter("%(asctime)s %(process)d %(levelname)s %(message)s"))

    def emit(self, record: logging.LogRecord) -> None:
        text = self.format(record)
        for sink in self.sinks:
            sink.put(text)

    def _line(self, text: str) -> bytes:
        text = self._mask(text)[:MAX_RECORD_CHARACTERS]
        return "".join(c if c.isprintable() or c == "\n" else "?" for c in text).encode() + b"\n"

    def _to_stderr(self, text: str) -> None:
        # Not through sys.stderr, whose lock a blocked thread would still hold when Python exits.
        os.write(2, self._line(text))

    def _to_file(self, text: str) -> None:
        private_dir(self._path.parent)
        with open(self._path, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            full = file.tell() + file.write(self._line(text)) > MAX_BYTES
        if full:
            self._path.replace(self._path.with_suffix(".old.log"))


@contextmanager
def attached(paths: Paths, mask: Callable[[str], str], *, to_stderr: bool) -> Iterator[None]:
    """Libraries stay at warnings even when debugging, because their detail holds whole messages and URLs."""
    debug = os.environ.get("MCPPROXY_DEBUG", "") not in ("", "0")
    handler = _Handler(paths.data / "mcpproxy.log", mask, to_stderr or debug)
    logging.getLogger("mcpproxy").setLevel(logging.DEBUG if debug else logging.INFO)
    logging.getLogger().addHandler(handler)
    try:
        yield
    finally:
        logging.getLogger().removeHandler(handler)
        for sink in handler.sinks:
            sink.close()
