"""The catalog of one server as this connection knows it: from the cache until the server has listed a fresh one."""

from __future__ import annotations

import anyio
import anyio.to_thread

from mcpproxy.core.files import stamp
from mcpproxy.stores.catalogs import Catalog
from mcpproxy.stores.config.model import ServerConfig
from mcpproxy.upstream.services import Services


class LiveCatalog:
    """Reads the cache at its first use, and writes each fresh listing back."""

    def __init__(self, server: ServerConfig, services: Services) -> None:
        self._server, self._store, self._events = server, services.catalogs, services.events
        self._catalog: Catalog | None = None
        self._loaded = False
        self._caching = True
        self._stamp: object = None

    def get(self) -> Catalog | None:
        if not self._loaded:
            self._load()
        return self._catalog

    def is_cached(self) -> bool:
        """Whether there is a cache file. It is not read."""
        return self._file_stamp() is not None

    def reload(self) -> bool:
        """Take up a catalog that another process has cached. Returns whether there was one."""
        if not self._loaded or self._stamp == self._file_stamp():
            return False
        self._load()
        return True

    def stop_caching(self) -> None:
        """For a server whose settings were replaced: its tools are no longer the ones to cache under its name."""
        self._caching = False

    async def replace(self, catalog: Catalog) -> None:
        """Take a fresh listing, and report it if it is news."""
        old = self.get()
        if old and old.to_json() == catalog.to_json() and self._stamp and self._stamp == self._file_stamp():
            return
        if self._caching:
            # What a server has listed is kept even if it dies at this moment.
            with anyio.CancelScope(shield=True):
                await anyio.to_thread.run_sync(self._keep, catalog)
        self._catalog = catalog
        self._events.offer_changed()

    def _keep(self, catalog: Catalog) -> None:
        self._events.catalog_listed(self._server.name, catalog)
        self._store.save(self._server, catalog)
        self._stamp = self._file_stamp()

    def _load(self) -> None:
        self._loaded, self._stamp = True, self._file_stamp()
        self._catalog = self._store.load(self._server) or self._catalog

    def _file_stamp(self) -> object:
        return stamp(self._store.path(self._server))
