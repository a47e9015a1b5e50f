"""The open pages. Each has a port of its own, which is bound until the page is used or expires."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mcpproxy.pages.listener import Page

# The SDK gives a login the same time.
LIFETIME_SECONDS = 600.0


@dataclass(frozen=True)
class PageRequest:
    """A browser's request that has passed the checks."""

    method: str
    url: str
    form: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class PageReply:
    """What a page's handler answers."""

    html: str
    status: int = 200
    done: bool = False
    """Whether this uses the link up."""
    location: str | None = None


Handler = Callable[[PageRequest], PageReply]


class Pages:
    """The open pages of one connection, by key."""

    def __init__(self, lifetime: float = LIFETIME_SECONDS) -> None:
        self._lifetime = lifetime
        self._pages: dict[str, Page] = {}
        self._lock = threading.Lock()

    def open(self, key: str, handler: Handler, *, port: int = 0, callback: Handler | None = None) -> Page:
        """Serve `handler` at a link that cannot be guessed, or return the page that is open under `key`.

        Handlers run in a thread, one at a time. `callback` gets each GET for another path, and must check it itself.
        """
        from mcpproxy.pages.listener import Page

        with self._lock:
            self._pages = {name: page for name, page in self._pages.items() if page.is_open}
            if key not in self._pages:
                self._pages[key] = Page(handler, callback, port, self._lifetime)
            return self._pages[key]

    def find(self, prefix: str) -> dict[str, Page]:
        """The open pages whose keys start with `prefix`."""
        with self._lock:
            return {key: page for key, page in self._pages.items() if key.startswith(prefix) and page.is_open}

    def close(self) -> None:
        for page in self.find("").values():
            page.close()
