"""Following the config file as it is edited."""

from __future__ import annotations

import time
from dataclasses import dataclass
from pathlib import Path

from mcpproxy.core.errors import ConfigError
from mcpproxy.core.files import stamp
from mcpproxy.stores.config.load import load_config
from mcpproxy.stores.config.model import Config

# Some editors empty or remove a file while they save it, which must not stop every server.
EMPTY_SECONDS = 0.7


@dataclass(frozen=True, eq=False)
class ConfigReading:
    """The last good config, if there was one, and what is wrong with the file now."""

    config: Config | None = None
    problem: str | None = None


class WatchedConfig:
    """The config of one runtime. A broken edit leaves the last good one in force."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._reading = ConfigReading()
        self._stamp: object = ()
        self._empty_since: float | None = None

    def read(self) -> ConfigReading:
        """The same object for as long as nothing changes, which costs one `stat`."""
        now = stamp(self.path)
        if now == self._stamp or self._is_being_saved(now):
            return self._reading
        self._stamp = now
        try:
            self._reading = ConfigReading(load_config(self.path))
        except ConfigError as error:
            if isinstance(error.__cause__, OSError):
                # The file may become readable again without changing, so the next call tries again.
                self._stamp = ()
            if error.message != self._reading.problem:
                self._reading = ConfigReading(self._reading.config, error.message)
        return self._reading

    def _is_being_saved(self, now: tuple[int, int, int] | None) -> bool:
        config = self._reading.config
        if not (config and config.servers) or (now is not None and now[1] > 0):
            self._empty_since = None
            return False
        self._empty_since = self._empty_since or time.monotonic()
        return time.monotonic() - self._empty_since < EMPTY_SECONDS
