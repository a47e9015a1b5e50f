"""The config in force for one connection, which follows the file and outlives a broken edit."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from mcpproxy.core.errors import ConfigError
from mcpproxy.core.files import stamp
from mcpproxy.policy.hooks import Hooks
from mcpproxy.policy.rules import Rules
from mcpproxy.stores.config.load import load_config
from mcpproxy.stores.config.model import Config

# Some editors empty or remove a file while they save it, which must not stop every server.
EMPTY_SECONDS = 0.7


@dataclass(frozen=True)
class Options:
    """The flags of one connection."""

    profile: str | None = None
    no_recommendation: bool = False
    no_gateway_tools: bool = False


class Settings:
    def __init__(self, path: Path, options: Options) -> None:
        self.options = options
        self.on_change: Callable[[], None] = lambda: None
        self.problem: str | None = None
        """What is wrong with the file now."""
        self._path = path
        self._stamp: object = ()
        self._empty_since: float | None = None
        self._usable = False
        self._adopt(Config(), None)

    @property
    def direct(self) -> bool:
        """Whether tools are listed one by one, and not behind select_tools and use_tool."""
        return self.options.no_recommendation or self.options.no_gateway_tools or not self.rules.recommendation

    def require(self) -> None:
        """Raise what is wrong, unless a good config is in force."""
        if not self._usable:
            raise ConfigError(self.problem or "The config has not been read.")

    def refresh(self) -> None:
        """One `stat` when nothing has changed, so it runs before every request."""
        now = stamp(self._path)
        if now == self._stamp or self._is_being_saved(now):
            return
        self._stamp, self.problem = now, None
        try:
            config = load_config(self._path)
        except ConfigError as error:
            self.problem = error.message + (" The last good config stays in force." if self._usable else "")
            return
        try:
            self._adopt(config, self.options.profile)
            self._usable = True
        except ConfigError as error:
            # A profile that is gone offers nothing: its last good state would be wider than the user now wants.
            self._adopt(Config(config.gateway), None)
            self.problem, self._usable = f"{self._path}: {error.message}", False
        self.on_change()

    def _adopt(self, config: Config, profile: str | None) -> None:
        self.rules = Rules(config, profile)
        self.config = config
        self.hooks = Hooks(config.hooks, profile, self._path.parent)

    def _is_being_saved(self, now: tuple[int, int, int] | None) -> bool:
        if not self.config.servers or (now is not None and now[1] > 0):
            self._empty_since = None
            return False
        self._empty_since = self._empty_since or time.monotonic()
        return time.monotonic() - self._empty_since < EMPTY_SECONDS
