"""One configured server across its lives: when it starts, is reused, backs off and stops."""

from __future__ import annotations

import math
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any, Literal

import anyio

from mcpproxy.core.errors import AppUnavailable, CredentialsRejected, NeedsAuthorization, ProxyError
from mcpproxy.core.supervisor import Timer
from mcpproxy.core.types import Json
from mcpproxy.protocol.client import Caller
from mcpproxy.protocol.rpc import NotSent
from mcpproxy.stores.catalogs import Catalog
from mcpproxy.stores.config.model import ServerConfig
from mcpproxy.upstream.health import Health
from mcpproxy.upstream.live_catalog import LiveCatalog
from mcpproxy.upstream.relay import Relay, ServerCall
from mcpproxy.upstream.services import Services
from mcpproxy.upstream.session import Session

# How long a server that was only listed stays up, so that a call which waited for that list finds it running.
LISTED_SECONDS = 0.1
# How long one stays up after its first call was refused, since a corrected call usually follows.
REFUSED_SECONDS = 30.0

AppStatus = Literal["ready", "idle", "starting", "needs_authorization", "failed", "disabled"]
LastCheck = Callable[[], Awaitable[None]]


class Upstream:
    """The one owner of a server's state. The pool and the gateway ask it, and never see its sessions."""

    def __init__(self, config: ServerConfig, services: Services, replaces: Upstream | None = None) -> None:
        """`replaces` is the same app under its earlier settings, whose subscriptions carry over."""
        self._config, self._services = config, services
        self._catalog = LiveCatalog(config, services)
        self._health = Health()
        self._relay = Relay(
            services.connector.client,
            self._mask,
            on_list_changed=lambda: self.relist(announced=True),
            on_resource_updated=lambda params: services.events.resource_updated(config.name, params),
        )
        self._session: Session | None = None
        self._predecessor: Session | None = (replaces._session or replaces._predecessor) if replaces else None
        self._last_called: Session | None = replaces._last_called if replaces else None
        self._subscribed: set[str] = set(replaces._subscribed) if replaces else set()
        self._retired = False
        self._last_used = -math.inf
        self._idle_timer: Timer | None = None

    @property
    def config(self) -> ServerConfig:
        return self._config

    @property
    def catalog(self) -> Catalog | None:
        return self._catalog.get()

    def is_running(self) -> bool:
        """Whether it is starting or takes calls."""
        return self._running() is not None

    def is_open(self) -> bool:
        """Whether it takes calls now."""
        return self._open() is not None

    def is_down(self) -> bool:
        return self._health.down

    def may_start(self) -> bool:
        return self._config.enabled and not self._retired and not self._health.seconds_to_wait

    def was_never_listed(self) -> bool:
        """Whether it has neither run here nor left a cache file."""
        return self._session is None and not self._catalog.is_cached()

    def last_listing(self) -> Catalog | ProxyError:
        """What its latest start came to. A server that listed its tools and then exited has shown that it starts."""
        if self._session and self._session.has_opened() and self.catalog:
            return self.catalog
        return self._health.error or AppUnavailable(f"App '{self._config.name}' did not list its tools.")

    def status(self) -> tuple[AppStatus, str]:
        """The state, and what the user should know about it. A server that is down stays so while it is retried."""
        error, session = self._health.error, self._running()
        if not self._config.enabled:
            return "disabled", f"Turn it on with: mcpproxy enable {self._config.name}"
        if error and not isinstance(error, NeedsAuthorization):
            stderr = error.extra.get("stderr")
            detail = error.message + ("" if self.is_down() else " The next call starts it again.")
            return "failed" if self.is_down() else "idle", detail + (f" Its last output: {stderr}" if stderr else "")
        if session and not session.has_opened():
            return "starting", error.message if error else ""
        if (error or not session) and (lacking := self._services.connector.credentials.lacking(self._config)):
            return "needs_authorization", lacking
        if isinstance(error, CredentialsRejected):
            return "needs_authorization", error.message
        ready = session and (session.holds_state() or self._relay.has_calls())
        return "ready" if ready else "idle", " ".join(self.catalog.problems if self.catalog else [])

    async def authorization_link(self, error: NeedsAuthorization) -> NeedsAuthorization:
        """The error with a `url` at which the person can log in or enter the secret."""
        return await self._services.connector.credentials.link(self._config, error)

    @asynccontextmanager
    async def use(self, caller: Caller) -> AsyncIterator[ServerCall]:
        """Start the server if need be, and keep it from being stopped meanwhile."""
        try:
            with self._relay.call_for(caller) as call:
                await self._opened()
                yield call
        finally:
            self._last_used = anyio.current_time()
            self._review()

    async def send(
        self,
        call: ServerCall,
        method: str,
        params: Json,
        *,
        input_schema: Json | None = None,
        last_check: LastCheck | None = None,
    ) -> Json:
        """The server's result, masked. `last_check` may refuse at the last moment, after any restart.

        A request goes out a second time only if the server certainly did not get it.
        """
        await self.refuse_masks([params, call.caller.meta])

        async def attempt() -> Json:
            session = await self._opened()
            await self._relay.offer_roots(session.announce_roots)
            if last_check:
                await last_check()
            session.require_usable()
            if method == "tools/call":
                call.state_is_new |= self._last_called not in (None, session)
                self._last_called = session
            schema = input_schema if self._config.url else None
            return await session.send(call, method, params, schema, self._config.call_timeout_seconds)

        try:
            return await attempt()
        except NotSent:
            return await attempt()

    async def refuse_masks(self, value: object) -> None:
        """Raise InvalidInputs if a value holds one of our masks. `send` does so too, but a caller may know sooner."""
        await self._services.masker.refuse_masks(value)

    async def subscribe(self, uri: str, caller: Caller) -> None:
        """Follow a resource, in this life and in later ones."""
        async with self.use(caller):
            session = await self._opened()
            self._subscribed.add(uri)
            await session.subscribe(uri, wanted=True)

    async def unsubscribe(self, uri: str) -> None:
        self._subscribed.discard(uri)
        if session := self._open():
            await session.subscribe(uri, wanted=False)
        self._review()

    def announce_roots(self) -> None:
        if session := self._open():
            self._services.supervisor.start(session.announce_roots)

    def set_log_level(self, level: str) -> None:
        if session := self._open():
            self._services.supervisor.start(session.set_log_level, level)

    def start(self) -> None:
        """Begin a life unless one is under way. Raises the last failure while backing off."""
        self._ensure_session()

    async def wait_until_started(self) -> None:
        """Return when the latest start has succeeded or failed."""
        if self._session:
            await self._session.wait_until_started()

    async def wait_until_settled(self) -> None:
        """Return when the latest life has listed everything, or has ended."""
        if self._session:
            await self._session.wait_until_settled()

    async def list_fully(self) -> None:
        """Start the server and wait until it has listed everything. Raises ProxyError."""
        await (await self._opened()).wait_until_settled()

    def relist(self, *, announced: bool) -> None:
        """List a running server again. Searches wait for that only if the server `announced` a change."""
        if self._session:
            self._session.relist(announced=announced)

    def has_announced_changes(self) -> bool:
        """Whether a listing is under way that a search should wait for."""
        session = self._open()
        return session is not None and session.relisting.is_worth_waiting_for()

    async def wait_until_relisted(self) -> None:
        """If the caller gives up on this wait, later searches don't wait for the same listing."""
        if session := self._open():
            try:
                await session.relisting.wait_until_done()
            except anyio.get_cancelled_exc_class():
                session.relisting.give_up_waiting()
                raise

    def reload_catalog(self) -> bool:
        """Take up a catalog that another process has cached. A running server's own list is the better one."""
        return not self.is_running() and self._catalog.reload()

    def reconfigure(self, config: ServerConfig) -> None:
        """Take new settings that need no restart."""
        self._config = config
        self._review()

    def retire(self) -> None:
        """Stop for good, once the calls in flight are done."""
        self._retired = True
        self._catalog.stop_caching()
        self._review()

    def _mask(self, value: Any) -> Any:
        return self._services.masker.result(value) if self._config.mask_secrets else value

    def _running(self) -> Session | None:
        return self._session if self._session and self._session.is_usable() else None

    def _open(self) -> Session | None:
        session = self._running()
        return session if session and session.has_opened() else None

    async def _opened(self) -> Session:
        session = self._ensure_session()
        await session.wait_until_open()
        return session

    def _ensure_session(self) -> Session:
        if session := self._running():
            return session
        if not self.may_start():
            error = self._health.error
            if self._retired or not error:
                raise AppUnavailable(f"The settings of '{self._config.name}' changed just now. Repeat the call.")
            wait = f" The next try is in {self._health.seconds_to_wait + 0.5:.0f} s."
            raise AppUnavailable(error.message + wait, **error.extra)
        if self._session:
            self._session.step_aside()
        before, self._predecessor = self._session or self._predecessor, None
        self._session = Session(self._config, self._services, self._relay, self._catalog, self._health)
        self._services.supervisor.start(self._session.run, before, self._subscribed)
        self._services.supervisor.start(self._review_once_settled)
        return self._session

    async def _review_once_settled(self) -> None:
        await self.wait_until_settled()
        self._review()

    def _review(self) -> None:
        """The one place that decides whether a running server stays up."""
        if self._idle_timer:
            self._idle_timer.cancel()
        session = self._running()
        if not session or self._relay.has_calls():
            return
        left = self._stop_at(session) - anyio.current_time()
        if left <= 0:
            session.stop()
        elif left < math.inf:
            self._idle_timer = self._services.supervisor.later(left, self._review)

    def _stop_at(self, session: Session) -> float:
        idle = self._config.idle_stop_seconds or math.inf
        if self._retired:
            return -math.inf
        if session.holds_state():
            return math.inf if self._subscribed else self._last_used + idle
        return max(session.settled_at() + LISTED_SECONDS, self._last_used + min(idle, REFUSED_SECONDS))
