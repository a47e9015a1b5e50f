"""What each server has lately written to stderr, from any window: masked, and bounded to two small files an app."""

from __future__ import annotations

import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from mcpproxy.core.errors import ProxyError
from mcpproxy.core.files import locked, private_dir
from mcpproxy.core.paths import Paths
from mcpproxy.core.types import digest

VERSION = 1
MAX_FILE_BYTES = 256 * 1024
MAX_LINE_CHARACTERS = 2000
# Output is gathered this long, so that a secret of several lines reaches the masker whole.
GATHER_SECONDS = 0.3
# A server that writes more than this between two flushes loses the oldest of it.
MAX_WAITING_BYTES = 128 * 1024
FOLLOW_SECONDS = 0.3
# Lines that are further apart than this count as separate runs.
TOGETHER_SECONDS = 10

_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
_LINE = re.compile(r"(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d) \[(\d+)\] (.*)")


class ServerLogs:
    """The files. Each line starts with the time and the id of the proxy's process."""

    def __init__(self, paths: Paths) -> None:
        self._folder = paths.data / f"server-logs-v{VERSION}"

    def read(self, app: str, lines: int = 200) -> str:
        """The last `lines` lines, or with 0 all that are kept."""
        path = self._path(app)
        text = (_read(_older(path)) + _read(path)).decode(errors="replace")
        return "\n".join(text.split("\n")[:-1][-lines:])

    def last_words(self, app: str, lines: int) -> str:
        """The end of what its latest run wrote, without the times: the last lines that one process logged together."""
        found: list[str] = []
        last: tuple[str, datetime] | None = None
        for line in reversed(self.read(app, lines).split("\n")):
            if not (parts := _LINE.fullmatch(line)):
                break
            process, moment = parts[2], datetime.fromisoformat(parts[1])
            if last and (process != last[0] or (last[1] - moment).total_seconds() > TOGETHER_SECONDS):
                break
            last = process, moment
            found.append(parts[3])
        return "\n".join(reversed(found))

    def follow(self, app: str) -> Iterator[str]:
        """The lines that are written from now on, for ever."""
        path = self._path(app)
        seen = _read(path)

        def fresh() -> Iterator[str]:
            nonlocal seen
            while True:
                time.sleep(FOLLOW_SECONDS)
                now, older = _read(path), b""
                if not now.startswith(seen):
                    # The file was full and has been moved aside.
                    older, seen = _read(_older(path)).removeprefix(seen), b""
                yield from (older + now[len(seen) :]).decode(errors="replace").split("\n")[:-1]
                seen = now

        return fresh()

    def append(self, app: str, lines: list[str]) -> None:
        path, start = self._path(app), f"{time.strftime('%Y-%m-%d %H:%M:%S')} [{os.getpid()}] "
        data = "".join(f"{start}{line[:MAX_LINE_CHARACTERS]}\n" for line in lines).encode(errors="replace")
        if len(data) > MAX_FILE_BYTES:
            data = data[-MAX_FILE_BYTES:].partition(b"\n")[2]
        private_dir(self._folder)
        with locked(path, timeout=1):
            if path.exists() and path.stat().st_size + len(data) > MAX_FILE_BYTES:
                path.replace(_older(path))
            with open(path, "ab", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                file.write(data)

    def forget(self, app: str) -> None:
        for path in (self._path(app), _older(self._path(app))):
            path.unlink(missing_ok=True)

    def _path(self, app: str) -> Path:
        # The hash keeps `Git` and `git` apart where file names ignore case.
        return self._folder / f"{app}.{digest(app)[:6]}.log"


class StderrRecorder:
    """Takes servers' stderr without making the event loop wait. A thread masks and writes it."""

    def __init__(self, logs: ServerLogs, mask: Callable[[str], str]) -> None:
        self._logs, self._mask = logs, mask
        self._waiting: dict[str, bytearray] = {}
        self._cut: set[str] = set()
        self._lock, self._writing = threading.Lock(), threading.Lock()
        self._timer: threading.Timer | None = None

    def add(self, app: str, data: bytes) -> None:
        with self._lock:
            waiting = self._waiting.setdefault(app, bytearray())
            waiting += data
            if len(waiting) > MAX_WAITING_BYTES:
                del waiting[:-MAX_WAITING_BYTES]
                self._cut.add(app)
            if self._timer is None:
                self._timer = threading.Timer(GATHER_SECONDS, self._flush)
                self._timer.daemon = True
                self._timer.start()

    def close(self) -> None:
        """Write what is left, unfinished lines too."""
        if timer := self._timer:
            timer.cancel()
        self._flush(everything=True)

    def _flush(self, *, everything: bool = False) -> None:
        with self._writing:
            with self._lock:
                taken, cut, self._cut, self._timer = {}, self._cut, set(), None
                for app, waiting in self._waiting.items():
                    # An unfinished line may end in half a secret, so it waits for its end.
                    end = len(waiting) if everything else waiting.rfind(b"\n") + 1
                    taken[app] = bytes(waiting[:end])
                    del waiting[:end]
                    if app in cut and not end:
                        self._cut.add(app)
            for app, data in taken.items():
                text = self._mask(_ESCAPES.sub("", data.decode(errors="replace")))
                if app in cut and text:
                    # The cut may have gone through a secret, whose rest the masker cannot know.
                    text = "(Too much output: some is left out.)\n" + text[len(text) // 2 :].partition("\n")[2]
                if lines := [line.rstrip() for line in text.splitlines() if line.strip()]:
                    with suppress(OSError, ProxyError):
                        self._logs.append(app, lines)


def _older(path: Path) -> Path:
    return path.with_suffix(".old.log")


def _read(path: Path) -> bytes:
    """The file's whole lines."""
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        return b""
    return data[: data.rfind(b"\n") + 1]
