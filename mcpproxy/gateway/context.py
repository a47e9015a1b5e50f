"""The parts that the gateway's jobs share."""

from __future__ import annotations

from dataclasses import dataclass

from mcpproxy.core.errors import InvalidRequest
from mcpproxy.core.names import did_you_mean
from mcpproxy.gateway.settings import Settings
from mcpproxy.gateway.visibility import Visibility
from mcpproxy.protocol.client import Client
from mcpproxy.stores.activity import Activity
from mcpproxy.upstream.pool import Pool
from mcpproxy.upstream.server import Upstream

# How long a search or a listing waits for a server that has no catalog yet.
CATALOG_WAIT_SECONDS = 3.0


@dataclass
class Context:
    settings: Settings
    pool: Pool
    visibility: Visibility
    activity: Activity
    client: Client

    def record(self, kind: str, **fields: object) -> None:
        if self.settings.config.gateway.log_activity:
            self.activity.record(kind, profile=self.settings.options.profile, client=self.client.name, **fields)

    def app(self, name: object) -> Upstream:
        if not isinstance(name, str) or name not in self.pool.servers:
            hint = did_you_mean(str(name), self.pool.servers)
            raise InvalidRequest(f"There is no app '{str(name)[:100]}'.{hint} list_apps names them all.")
        return self.pool.servers[name]

    async def await_catalogs(self, only: Upstream | None = None, seconds: float = CATALOG_WAIT_SECONDS) -> None:
        """A command has no later chance, so it waits until each server has answered or failed."""
        upstreams = [only] if only else list(self.pool.servers.values())
        await self.pool.await_catalogs(upstreams, float("inf") if self.client.terminal else seconds)

    def status(self, upstream: Upstream) -> tuple[str, str]:
        status, detail = upstream.status()
        return "starting" if status == "idle" and self.pool.is_listing(upstream) else status, detail
