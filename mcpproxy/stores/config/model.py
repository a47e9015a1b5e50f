"""The config as plain data. Each field but `name` is a key of the file, and its annotation is checked on load."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from mcpproxy.core.errors import ConfigError
from mcpproxy.core.names import did_you_mean

VERSION = 1
TIMES = ("start_timeout_seconds", "call_timeout_seconds", "idle_stop_seconds")
MARKS = ("@destructive", "@writes")


@dataclass(frozen=True)
class GatewayConfig:
    recommendation: bool = True
    join_tools: bool = False
    start_timeout_seconds: float = 30
    call_timeout_seconds: float = 300
    idle_stop_seconds: float = 0
    max_result_bytes: int = 48_000
    release_models_seconds: float = 300
    log_activity: bool = True
    log_inputs: bool = False


@dataclass(frozen=True)
class OAuthConfig:
    client_id: str | None = None
    client_secret: str | None = None
    issuer: str | None = None
    scopes: tuple[str, ...] | None = None
    callback_port: int = 0


@dataclass(frozen=True)
class ServerConfig:
    name: str
    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    cwd: str | None = None
    url: str | None = None
    headers: dict[str, str] = field(default_factory=dict)
    transport: Literal["auto", "http", "sse"] = "auto"
    protocol: Literal["auto", "legacy", "modern"] = "auto"
    oauth: OAuthConfig = OAuthConfig()
    enabled: bool = True
    description: str = ""
    mask_secrets: bool = True
    hold_changed_tools: bool = False
    start_timeout_seconds: float = GatewayConfig.start_timeout_seconds
    call_timeout_seconds: float = GatewayConfig.call_timeout_seconds
    idle_stop_seconds: float = GatewayConfig.idle_stop_seconds
    allow: tuple[str, ...] | None = None
    deny: tuple[str, ...] = ()
    confirm: tuple[str, ...] = ()

    @property
    def launch(self) -> tuple[object, ...]:
        """The settings whose change makes this another server, which must be started anew."""
        return (
            self.command,
            self.args,
            self.env,
            self.cwd,
            self.url,
            self.headers,
            self.transport,
            self.protocol,
            self.oauth,
        )


@dataclass(frozen=True)
class ProfileConfig:
    name: str
    servers: tuple[str, ...] | None = None
    allow: tuple[str, ...] | None = None
    deny: tuple[str, ...] = ()
    confirm: tuple[str, ...] = ()
    recommendation: bool | None = None
    description: str = ""
    client: str | None = None
    """Set on the profiles that `setup` made for a whole client, which `add-server` joins."""


@dataclass(frozen=True)
class HookConfig:
    event: Literal["access", "before_call", "after_call"]
    command: tuple[str, ...]
    tools: tuple[str, ...] | None = None
    timeout_seconds: float = 5


@dataclass(frozen=True)
class Config:
    gateway: GatewayConfig = GatewayConfig()
    servers: dict[str, ServerConfig] = field(default_factory=dict)
    profiles: dict[str, ProfileConfig] = field(default_factory=dict)
    hooks: tuple[HookConfig, ...] = ()

    def server(self, name: str) -> ServerConfig:
        if name not in self.servers:
            raise ConfigError(f"There is no server '{name}'.{did_you_mean(name, self.servers)} See: mcpproxy apps")
        return self.servers[name]

    def profile(self, name: str) -> ProfileConfig:
        if name not in self.profiles:
            known = ", ".join(self.profiles) or "none"
            raise ConfigError(f"There is no profile '{name}'.{did_you_mean(name, self.profiles)} Profiles: {known}.")
        return self.profiles[name]
