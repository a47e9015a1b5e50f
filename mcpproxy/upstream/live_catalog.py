"""The catalog of one server as this proxy knows it: from the cache until the server has listed a fresh one."""

from __future__ import annotations

from collections.abc import Callable

import anyio
import anyio.to_thread

from mcpproxy.core.files import stamp
from mcpproxy.stores.catalogs import Catalog, CatalogStore
from mcpproxy.stores.config.model import ServerConfig


class LiveCatalog:
    def __init__(self, server: ServerConfig, store: CatalogStore, on_listed: Callable[[str, Catalog], None]) -> None:
        self._server, self._store, self._on_listed = server, store, on_listed
        self._catalog: Catalog | None = None
        self._loaded = False
        self._stamp: object = None

    def get(self) -> Catalog | None:
        if not self._loaded:
            self._load()
        return self._catalog

    def reload(self) -> bool:
        """Take up a catalog that another process has cached; whether there was one."""
        if not self._loaded or self._stamp == self._file_stamp():
            return False
        self._load()
        return True

    async def replace(self, catalog: Catalog, *, keep: bool) -> bool:
        """Take a fresh listing, and with `keep` cache and report it; whether it is news."""
        old = self.get()
        if old and old.to_json() == catalog.to_json() and self._stamp and self._stamp == self._file_stamp():
            return False
        if keep:
            # What a server has listed is kept even if it dies at this moment.
            with anyio.CancelScope(shield=True):
                await anyio.to_thread.run_sync(self._keep, catalog)
        self._catalog = catalog
        return True

    def _keep(self, catalog: Catalog) -> None:
        self._on_listed(self._server.name, catalog)
        self._store.save(self._server, catalog)
        self._stamp = self._file_stamp()

    def _load(self) -> None:
        self._loaded, self._stamp = True, self._file_stamp()
        cached = self._store.load(self._server)
        self._catalog = cached or self._catalog

    def _file_stamp(self) -> object:
        return stamp(self._store.path(self._server))
