"""Builds the parts of one proxy and owns their lifetimes, for `serve` and for commands."""

from __future__ import annotations

import dataclasses
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import ExitStack, asynccontextmanager, closing
from typing import TypeVar

import anyio
import anyio.abc

from mcpproxy.core import logs
from mcpproxy.core.errors import AppUnavailable, ProxyError
from mcpproxy.core.masking import Masker
from mcpproxy.core.paths import Paths
from mcpproxy.core.types import Tool
from mcpproxy.gateway.consent import Consent
from mcpproxy.gateway.content import Content
from mcpproxy.gateway.context import Context
from mcpproxy.gateway.definitions import listing_size
from mcpproxy.gateway.select import Selector
from mcpproxy.gateway.settings import Options, Settings
from mcpproxy.gateway.use import ToolUse
from mcpproxy.gateway.visibility import Visibility
from mcpproxy.pages.open_pages import Pages
from mcpproxy.policy.rules import Rules
from mcpproxy.protocol.client import CAPABILITY_OF, Client
from mcpproxy.stores.activity import Activity
from mcpproxy.stores.catalogs import Catalog, CatalogStore
from mcpproxy.stores.config.model import Config, ServerConfig
from mcpproxy.stores.pins import Pins
from mcpproxy.upstream.connect import Connector
from mcpproxy.upstream.credentials import Credentials
from mcpproxy.upstream.pool import Pool
from mcpproxy.upstream.reaper import Watchdog
from mcpproxy.upstream.server import Services, Upstream

# Two `stat` calls at this interval cost less than a file watcher's thread and import.
WATCH_SECONDS = 0.5
T = TypeVar("T")


class App:
    def __init__(
        self, paths: Paths, options: Options, client: Client, tasks: anyio.abc.TaskGroup, masker: Masker
    ) -> None:
        self.tasks = tasks
        self._pages, self._watchdog, self._pins = Pages(), Watchdog(), Pins(paths)
        connector = Connector(client, Credentials(paths, masker, self._pages), self._watchdog)
        services = Services(tasks, connector, CatalogStore(paths), masker, self._on_listed, self._changed)
        self.settings = Settings(paths.config, options)
        self.pool = Pool(services)
        visibility = Visibility(self.settings, self.pool, self._pins, client)
        self.context = Context(self.settings, self.pool, visibility, Activity(paths, masker), client)
        self.selector = Selector(self.context, paths)
        self.content = Content(self.context)
        self.tools = ToolUse(self.context, Consent(paths, self._pages), self.content.note_link)
        self.on_change: Callable[[], None] = lambda: None
        """Called when what the connection is offered may have changed."""
        services.on_resource_updated = self.content.on_updated
        self.settings.on_change = self._follow_config
        self._watching = False

    async def watch(self) -> None:
        """List what has no catalog, then follow the config and what other processes cache or accept."""
        self._watching = True
        self.pool.list_uncached()
        pins = None
        while True:
            await anyio.sleep(WATCH_SECONDS)
            self.settings.refresh()
            holding = any(server.hold_changed_tools for server in self.settings.rules.servers.values())
            before, pins = pins, self._pins.stamp() if holding else None
            if self.pool.reload_catalogs() or pins != before:
                self._changed()

    async def relist(
        self, on_done: Callable[[str], None] | None = None, servers: Sequence[Upstream] | None = None
    ) -> dict[str, Catalog | ProxyError]:
        """Start, list and stop each enabled server."""
        chosen = [up for up in (self.pool.servers.values() if servers is None else servers) if up.config.enabled]

        async def one(upstream: Upstream) -> None:
            if listed := self.pool.list_soon(upstream):
                await listed.wait()
            if on_done:
                on_done(upstream.config.name)

        async with anyio.create_task_group() as tasks:
            for upstream in chosen:
                tasks.start_soon(one, upstream)
        return {up.config.name: _outcome(up) for up in chosen}

    def close(self) -> None:
        self.selector.close()
        self._pages.close()
        self._watchdog.close()
        self.context.activity.close()

    def _follow_config(self) -> None:
        self.pool.follow(self.settings.rules.servers)
        if self._watching:
            self.pool.list_uncached()
        self._changed()

    def _changed(self) -> None:
        self.on_change()

    def _on_listed(self, name: str, catalog: Catalog) -> None:
        if name in self.pool.servers and (changed := self._pins.observe(name, catalog.tools)):
            self.context.record("change", server=name, tools=changed)


def _outcome(upstream: Upstream) -> Catalog | ProxyError:
    """A server that listed its tools and then exited has still shown that it starts."""
    if upstream.session and upstream.session.connection and upstream.catalog:
        return upstream.catalog
    return upstream.error or AppUnavailable(f"App '{upstream.config.name}' did not list its tools.")


@asynccontextmanager
async def open_app(paths: Paths, options: Options, client: Client) -> AsyncIterator[App]:
    """At the end all servers are stopped at once."""
    masker = Masker()
    with ExitStack() as stack:
        stack.enter_context(logs.attached(paths, masker.diagnostic, to_stderr=not client.terminal))
        try:
            async with anyio.create_task_group() as tasks:
                yield stack.enter_context(closing(App(paths, options, client, tasks, masker)))
                tasks.cancel_scope.cancel()
        except BaseExceptionGroup as group:
            if len(group.exceptions) == 1:
                raise group.exceptions[0] from None
            raise


def run_command(
    paths: Paths, work: Callable[[App], Awaitable[T]], profile: str | None = None, *, calling: bool = False
) -> T:
    """Run `work` for a command, with the config loaded.

    Unless it is `calling` a tool, it declares every capability, so that the catalogs it caches miss no tool.
    """

    async def configured(app: App) -> T:
        app.settings.refresh()
        app.settings.require()
        return await work(app)

    return _run(paths, configured, profile, calling)


def _run(paths: Paths, work: Callable[[App], Awaitable[T]], profile: str | None = None, calling: bool = False) -> T:
    async def main() -> T:
        client = Client("terminal", {} if calling else {name: {} for name in CAPABILITY_OF.values()}, terminal=True)
        async with open_app(paths, Options(profile), client) as app:
            return await work(app)

    return anyio.run(main)


def check_servers(
    paths: Paths, servers: Sequence[ServerConfig], on_done: Callable[[str], None] | None = None
) -> dict[str, Catalog | ProxyError]:
    """Start, list, cache and stop servers that need not be in the config. Nothing is pinned."""

    async def work(app: App) -> dict[str, Catalog | ProxyError]:
        enabled = [dataclasses.replace(server, enabled=True) for server in servers]
        return await app.relist(on_done, [Upstream(server, app.pool.services) for server in enabled])

    return _run(paths, work)


def check_server(paths: Paths, server: ServerConfig) -> Catalog:
    outcome = check_servers(paths, [server])[server.name]
    if isinstance(outcome, ProxyError):
        raise outcome
    return outcome


def visible_tools(paths: Paths, profile: str | None = None) -> list[Tool]:
    async def work(app: App) -> list[Tool]:
        await app.context.await_catalogs()
        return (await app.context.visibility.all()).tools

    return run_command(paths, work, profile)


def embed_catalogs(paths: Paths, progress: Callable[[int, int], None] | None = None) -> bool:
    """Embed every cached tool that has no vector yet. False when there are no models."""
    from mcpproxy.search.models import install

    if not install.status(paths.models).ready:
        return False
    run_command(paths, lambda app: app.selector.embed_all(progress))
    return True


def listing_bytes(config: Config, profile: str | None = None) -> int:
    return listing_size(Rules(config, profile))
