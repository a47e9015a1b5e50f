"""The config as it applies to one connection: its profile's rules, and its hooks."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from mcpproxy.core.errors import ConfigError
from mcpproxy.core.workspace import Workspace
from mcpproxy.policy.hooks import Hooks
from mcpproxy.policy.rules import Rules
from mcpproxy.stores.config.model import Config
from mcpproxy.stores.config.watch import ConfigReading, WatchedConfig


@dataclass(frozen=True)
class Options:
    """The flags of one connection."""

    profile: str | None = None
    no_recommendation: bool = False
    no_gateway_tools: bool = False


class Settings:
    """`config`, `rules` and `hooks` are replaced, never changed, when the file is edited."""

    def __init__(
        self, file: WatchedConfig, options: Options, workspace: Workspace, on_change: Callable[[], None]
    ) -> None:
        self.options = options
        self.problem: str | None = None
        """What is wrong with the file or the profile now."""
        self._file, self._workspace, self._on_change = file, workspace, on_change
        self._reading = ConfigReading()
        self._profile_problem: str | None = None
        self._adopt(Config(), None)

    @property
    def direct(self) -> bool:
        """Whether tools are listed one by one, and not behind select_tools and use_tool."""
        return self.options.no_recommendation or self.options.no_gateway_tools or not self.rules.recommendation

    def require(self) -> None:
        """Raise what is wrong, unless a good config is in force."""
        if not self._is_usable():
            raise ConfigError(self.problem or "The config has not been read.")

    def refresh(self) -> None:
        """One `stat` when nothing has changed, so it runs before every request."""
        before, reading = self._reading, self._file.read()
        if reading is before:
            return
        self._reading = reading
        if reading.config and reading.config is not before.config:
            self._apply(reading.config)
        self.problem = reading.problem or self._profile_problem
        if reading.problem and self._is_usable():
            self.problem = f"{reading.problem} The last good config stays in force."
        if reading.config is not before.config:
            self._on_change()

    def _is_usable(self) -> bool:
        return self._reading.config is not None and not self._profile_problem

    def _apply(self, config: Config) -> None:
        try:
            self._adopt(config, self.options.profile)
            self._profile_problem = None
        except ConfigError as error:
            # A profile that is gone offers nothing: its last good state would be wider than the user now wants.
            self._adopt(Config(config.gateway), None)
            self._profile_problem = f"{self._file.path}: {error.message}"

    def _adopt(self, config: Config, profile: str | None) -> None:
        self.rules = Rules(config, profile)
        self.config = config
        self.hooks = Hooks(config.hooks, profile, self._file.path.parent, self._workspace.env)
