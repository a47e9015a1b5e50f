"""The diagnostic log: stderr and one small rotating file, with secrets masked. MCPPROXY_DEBUG=1 adds detail."""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mcpproxy.core.files import private_dir
from mcpproxy.core.paths import Paths

MAX_BYTES = 2**20


class _Handler(logging.Handler):
    """Opens the file for each record. Records are rare, and several proxies share the file."""

    def __init__(self, path: Path, mask: Callable[[str], str], to_stderr: bool) -> None:
        super().__init__()
        self._path, self._mask, self._to_stderr = path, mask, to_stderr
        self.setFormatter(logging.Formatter("%(asctime)s %(process)d %(levelname)s %(message)s"))

    def emit(self, record: logging.LogRecord) -> None:
        text = self._mask(self.format(record))[:8000]
        line = "".join(c if c.isprintable() or c == "\n" else "?" for c in text) + "\n"
        if self._to_stderr:
            with suppress(OSError, ValueError):
                sys.stderr.write(line)
        with suppress(OSError):
            private_dir(self._path.parent)
            with open(self._path, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                full = file.tell() + file.write(line.encode()) > MAX_BYTES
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
