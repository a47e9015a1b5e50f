"""list_changed, sent only when a list differs from the one that the client last got."""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable

import anyio.abc

from mcpproxy.core.types import Json
from mcpproxy.protocol.client import Client

_NOTIFIED_AS = {"templates": "resources"}
logger = logging.getLogger(__name__)


class Announcer:
    def __init__(
        self, client: Client, snapshot: Callable[[str], Awaitable[list[Json]]], tasks: anyio.abc.TaskGroup
    ) -> None:
        self._client, self._snapshot, self._tasks = client, snapshot, tasks
        self._known: dict[str, list[Json]] = {}
        self._due = False

    def listed(self, kind: str, entries: list[Json]) -> None:
        self._known[kind] = entries

    def changed(self) -> None:
        if self._known and not self._due:
            self._due = True
            self._tasks.start_soon(self._announce)

    async def _announce(self) -> None:
        self._due = False
        changed = set()
        try:
            for kind in list(self._known):
                entries = await self._snapshot(kind)
                if entries != self._known[kind]:
                    self._known[kind] = entries
                    changed.add(_NOTIFIED_AS.get(kind, kind))
        except Exception:
            # This task is the proxy's own, and its failure would end every server.
            logger.exception("The lists were not compared")
        for kind in sorted(changed):
            self._client.notify(f"notifications/{kind}/list_changed", {})
