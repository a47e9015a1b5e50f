"""One configured server across its lives: when it starts, is reused, backs off and stops."""

from __future__ import annotations

import asyncio
import dataclasses
import logging
import math
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import anyio
import anyio.abc

from mcpproxy.core.errors import AppUnavailable, CredentialsRejected, NeedsAuthorization, ProxyError
from mcpproxy.core.masking import Masker
from mcpproxy.core.types import Json
from mcpproxy.protocol.client import Caller
from mcpproxy.protocol.server_link import NotSent, ServerLink
from mcpproxy.stores.catalogs import Catalog, CatalogStore
from mcpproxy.stores.config.model import ServerConfig
from mcpproxy.upstream.connect import Connector, StartTimeout
from mcpproxy.upstream.health import Health
from mcpproxy.upstream.listing import list_content, list_tools
from mcpproxy.upstream.live_catalog import LiveCatalog
from mcpproxy.upstream.relay import Call, Relay
from mcpproxy.upstream.session import Session, try_request

# An earlier process may hold a port or a lock, so the next one waits this long for its end.
PREDECESSOR_SECONDS = 5.0
# How long a server that was only listed stays up, so that a call which waited for that list finds it running.
LISTED_SECONDS = 0.1
# How long one stays up after its first call was refused, since a corrected call usually follows.
REFUSED_SECONDS = 30.0
Status = Literal["ready", "idle", "starting", "needs_authorization", "failed", "disabled"]
logger = logging.getLogger(__name__)


@dataclass
class Services:
    """What all servers of one proxy share."""

    tasks: anyio.abc.TaskGroup
    connector: Connector
    store: CatalogStore
    masker: Masker
    on_listed: Callable[[str, Catalog], None] = lambda name, catalog: None
    """Runs in a worker thread with each fresh catalog, before anyone can see it."""
    on_change: Callable[[], None] = lambda: None
    on_resource_updated: Callable[[str, Json], None] = lambda name, params: None


class Upstream:
    def __init__(self, config: ServerConfig, services: Services) -> None:
        self.config = config
        self.services = services
        self.relay = Relay(services.connector.client, self.mask, self._relist)
        self.relay.on_resource_updated = lambda params: services.on_resource_updated(config.name, params)
        self.health = Health()
        self.session: Session | None = None
        self.subscriptions: set[str] = set()
        self.was_called = False
        self._known = LiveCatalog(config, services.store, services.on_listed)
        self._predecessor: Session | None = None
        self._retired = False
        self._was_silent = False
        self._last_used = -math.inf
        self._idle_timer: asyncio.TimerHandle | None = None

    def succeed(self, before: Upstream) -> None:
        """Take over from the same app under its earlier settings."""
        self.was_called, self.subscriptions = before.was_called, set(before.subscriptions)
        self._predecessor = before.session or before._predecessor

    def mask(self, value: Any) -> Any:
        return self.services.masker.result(value) if self.config.mask_secrets else value

    @property
    def catalog(self) -> Catalog | None:
        return self._known.get()

    @property
    def error(self) -> ProxyError | None:
        return self.health.error

    @property
    def running(self) -> Session | None:
        return self.session if self.session and self.session.usable else None

    def status(self) -> tuple[Status, str]:
        """The state, and what the user should know about it. A server that is down stays so while it is retried."""
        error, session = self.error, self.running
        if not self.config.enabled:
            return "disabled", f"Turn it on with: mcpproxy enable {self.config.name}"
        if error and not isinstance(error, NeedsAuthorization):
            stderr = error.extra.get("stderr")
            detail = error.message + ("" if self.health.down else " The next call starts it again.")
            return "failed" if self.health.down else "idle", detail + (f" Its last output: {stderr}" if stderr else "")
        if session and not session.connection:
            return "starting", error.message if error else ""
        if (error or not session) and (lacking := self.services.connector.credentials.lacking(self.config)):
            return "needs_authorization", lacking
        if isinstance(error, CredentialsRejected):
            return "needs_authorization", error.message
        ready = session and (session.called or self.relay.calls)
        return "ready" if ready else "idle", " ".join(self.catalog.problems if self.catalog else [])

    def reload_catalog(self) -> bool:
        """Take up a catalog that another process has cached. A running server's own list is the better one."""
        return not self.running and self._known.reload()

    def may_start(self) -> bool:
        return self.config.enabled and not self._retired and not self.health.seconds_to_wait

    def start(self) -> Session:
        """The present life, or a new one. Raises the last failure while backing off."""
        if session := self.running:
            return session
        if not self.may_start():
            if self._retired or not self.error:
                raise AppUnavailable(f"The settings of '{self.config.name}' changed just now. Repeat the call.")
            wait = f" The next try is in {self.health.seconds_to_wait + 0.5:.0f} s."
            raise AppUnavailable(self.error.message + wait, **self.error.extra)
        before, self._predecessor, self.session = self.session or self._predecessor, None, Session()
        self.services.tasks.start_soon(self._own, self.session, before)
        return self.session

    async def connected(self) -> Session:
        session = self.start()
        if not session.ready.is_set():
            await session.ready.wait()
        if not session.connection:
            raise session.error or AppUnavailable(f"App '{self.config.name}' was stopped while it was starting.")
        return session

    @asynccontextmanager
    async def use(self, caller: Caller) -> AsyncIterator[Call]:
        """Start the server if need be, and keep it from being stopped meanwhile."""
        call = Call(caller)
        self.relay.calls[call.token] = call
        try:
            await self.connected()
            yield call
        finally:
            del self.relay.calls[call.token]
            self._last_used = anyio.current_time()
            self.review()

    def retire(self) -> None:
        """Stop for good, once the calls in flight are done."""
        self._retired = True
        self.review()

    def review(self) -> None:
        """The one place that decides whether a running server stays up."""
        if self._idle_timer:
            self._idle_timer.cancel()
        session = self.running
        if not session or self.relay.calls:
            return
        left = self._stop_at(session) - anyio.current_time()
        if left <= 0:
            session.scope.cancel()
        elif left < math.inf:
            self._idle_timer = asyncio.get_running_loop().call_later(left, self.review)

    def _stop_at(self, session: Session) -> float:
        idle = self.config.idle_stop_seconds or math.inf
        if self._retired:
            return -math.inf
        if session.called:
            return math.inf if self.subscriptions else self._last_used + idle
        return max(session.settled_at + LISTED_SECONDS, self._last_used + min(idle, REFUSED_SECONDS))

    async def subscribe(self, session: Session, connection: ServerLink, uri: str, *, wanted: bool) -> None:
        (self.subscriptions.add if wanted else self.subscriptions.discard)(uri)
        if connection.modern:
            session.listen(connection, uri, {"resourceSubscriptions": [uri]} if wanted else None)
        else:
            await try_request(connection, "resources/subscribe" if wanted else "resources/unsubscribe", {"uri": uri})

    async def _own(self, session: Session, before: Session | None) -> None:
        async def work(connection: ServerLink) -> None:
            connection.on_closed = partial(self._closed, session)
            await session.serve(connection, partial(self._list, session, connection), self.review)

        try:
            with session.scope:
                if before and not before.usable and self.config.command:
                    with anyio.move_on_after(PREDECESSOR_SECONDS):
                        await before.ended.wait()
                legacy_only = self._was_silent or (self.catalog is not None and self.catalog.legacy_only)
                await self.services.connector.run(
                    self.config, self.relay, session.report, work, legacy_only=legacy_only
                )
        except ProxyError as error:
            # The era probe may be what silenced it, so the next start goes without.
            self._was_silent |= isinstance(error, StartTimeout)
            self._failed(session, error)
        except Exception as error:
            logger.exception("App %s failed", self.config.name)
            self._failed(session, AppUnavailable(f"{type(error).__name__}: {error}"))
        finally:
            session.end()

    async def _list(self, session: Session, connection: ServerLink) -> None:
        """Calls may be sent as soon as the tools are known."""
        declared = sorted(self.services.connector.client.capabilities)
        catalog = dataclasses.replace(self.catalog or Catalog(), declared=declared, legacy_only=connection.legacy_only)
        try:
            catalog = await list_tools(connection, self.config, catalog, self.mask)
            await self._publish(catalog)
            if not session.connection:
                await self._prepare(session, connection)
                session.connection = connection
                session.ready.set()
            if session.usable:
                self.health.listed()
            await self._publish(await list_content(connection, catalog, self.mask))
        except Exception as error:
            # A later listing that fails must not end the calls in flight.
            if not session.connection:
                raise
            logger.debug("Listing %s failed", self.config.name, exc_info=True)
            if isinstance(self.services.connector.translate(self.config, error), NotSent):
                session.lose()

    async def _prepare(self, session: Session, connection: ServerLink) -> None:
        """Give a new life what the client had told the server before."""
        level = self.services.connector.client.log_level
        if level and not connection.modern and "logging" in connection.capabilities:
            await try_request(connection, "logging/setLevel", {"level": level})
        for uri in list(self.subscriptions):
            await self.subscribe(session, connection, uri, wanted=True)
        await self.relay.settle()

    async def _publish(self, catalog: Catalog) -> None:
        # A retired server's tools are no longer the ones to cache and pin under its name.
        if await self._known.replace(catalog, keep=not self._retired):
            self.services.on_change()

    def _closed(self, session: Session) -> None:
        """Count a crash before the calls in flight fail, so that the very next call meets the back-off."""
        if session.connection:
            self._failed(session, AppUnavailable(f"It {session.report.cause or 'closed the connection'}."))

    def _failed(self, session: Session, error: ProxyError) -> None:
        if session.error:
            return
        if not isinstance(error, NeedsAuthorization):
            mask, state = self.services.masker.diagnostic, "has stopped" if session.connection else "could not start"
            message = mask(f"App '{self.config.name}' {state}. {error.message}")
            error = AppUnavailable(message, stderr=session.report.stderr(mask))
            logger.warning("%s", message)
        session.error = error
        if session is self.session:
            self.health.failed(error, anyio.current_time() - session.started_at if session.connection else None)

    def _relist(self) -> None:
        if self.session:
            self.session.relist()
