"""The servers of one proxy: following the config, listing in the background, and stopping them all."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping

import anyio

from mcpproxy.stores.config.model import ServerConfig
from mcpproxy.upstream.server import Services, Upstream
from mcpproxy.upstream.session import try_request

# Servers started only to be listed go a few at a time, but a slow one gives up its place.
LISTING_SLOTS = max(4, os.cpu_count() or 1)
SLOT_SECONDS = 2.0


class Pool:
    def __init__(self, services: Services) -> None:
        self.services = services
        self.servers: dict[str, Upstream] = {}
        self._slots = anyio.Semaphore(LISTING_SLOTS)
        self._listing: dict[Upstream, anyio.Event] = {}
        self._waited_for: set[Upstream] = set()
        self._store_stamp: object = None

    def follow(self, configs: Mapping[str, ServerConfig]) -> None:
        """Match the config. A server whose launch settings are unchanged keeps running, with its state."""
        old, self.servers = self.servers, {}
        for name, config in configs.items():
            before = old.get(name)
            if before and (before.config.launch, before.config.enabled) == (config.launch, config.enabled):
                before.config = config
                before.review()
                self.servers[name] = old.pop(name)
            else:
                self.servers[name] = upstream = Upstream(config, self.services)
                if before:
                    upstream.succeed(before)
        for upstream in old.values():
            upstream.retire()
            self._waited_for.discard(upstream)

    def reload_catalogs(self) -> bool:
        """Take up what other processes have listed; whether there was any."""
        before, self._store_stamp = self._store_stamp, self.services.store.stamp()
        return before != self._store_stamp and any([server.reload_catalog() for server in self.servers.values()])  # noqa: C419

    def list_uncached(self) -> None:
        """Begin to list the servers that have no cache file, without reading those that have."""
        for upstream in self.servers.values():
            if not upstream.session and not self.services.store.path(upstream.config).exists():
                self.list_soon(upstream)

    def list_soon(self, upstream: Upstream) -> anyio.Event | None:
        if upstream not in self._listing and upstream.may_start():
            self._listing[upstream] = anyio.Event()
            self.services.tasks.start_soon(self._list, upstream)
        return self._listing.get(upstream)

    def is_listing(self, upstream: Upstream) -> bool:
        return upstream in self._listing

    async def await_catalogs(self, upstreams: Iterable[Upstream], seconds: float) -> None:
        """List those that have no catalog, and wait a while for them and for announced changes.

        A server that is slow is waited for once, and not at every search. One that is down is tried again in the
        background, since a model that has been told so would never call it.
        """
        pending = {}
        for upstream in upstreams:
            if not upstream.config.enabled:
                continue
            session = upstream.running
            if upstream.health.down:
                self._waited_for.add(upstream)
                if session and session.connection:
                    session.relist(announced=False)
                else:
                    self.list_soon(upstream)
            elif upstream.catalog is None and upstream.status()[0] != "needs_authorization":
                self.list_soon(upstream)
            if event := self._listing.get(upstream):
                if upstream not in self._waited_for:
                    pending[upstream] = event
            elif session and session.connection and session.worth_waiting and not session.listed.is_set():
                pending[upstream] = session.listed
        if pending:
            with anyio.move_on_after(seconds):
                for event in pending.values():
                    await event.wait()
            self._waited_for.update(pending)
            for upstream, event in pending.items():
                if upstream.session and not event.is_set():
                    upstream.session.worth_waiting = False

    async def _list(self, upstream: Upstream) -> None:
        try:
            async with self._slots:
                if not upstream.may_start():
                    return
                session = upstream.start()
                with anyio.move_on_after(SLOT_SECONDS):
                    await session.ready.wait()
            await session.settled.wait()
        finally:
            self._listing.pop(upstream).set()

    def tell_legacy_servers(self, method: str, level: str | None = None) -> None:
        """Pass on the client's changed roots or log level. A modern server gets both with each request."""
        for upstream in self.servers.values():
            connection = upstream.running.connection if upstream.running else None
            if connection and not connection.modern:
                if level is None:
                    self.services.tasks.start_soon(connection.notify, method)
                elif "logging" in connection.capabilities:
                    self.services.tasks.start_soon(try_request, connection, method, {"level": level})
