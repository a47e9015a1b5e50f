"""list_changed, sent only when a list differs from the one that the client last got."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from mcpproxy.core.supervisor import Supervisor
from mcpproxy.core.types import Json
from mcpproxy.protocol.client import Client

_NOTIFIED_AS = {"templates": "resources"}


class Announcer:
    """Remembers the lists that a client has got, and compares them after each possible change."""

    def __init__(
        self, client: Client, snapshot: Callable[[str], Awaitable[list[Json]]], supervisor: Supervisor
    ) -> None:
        self._client, self._snapshot, self._supervisor = client, snapshot, supervisor
        self._known: dict[str, list[Json]] = {}
        self._due = False

    def listed(self, kind: str, entries: list[Json]) -> None:
        self._known[kind] = entries

    def changed(self) -> None:
        if self._known and not self._due:
            self._due = True
            self._supervisor.start(self._announce)

    async def _announce(self) -> None:
        self._due = False
        now = {kind: await self._snapshot(kind) for kind in list(self._known)}
        changed = {_NOTIFIED_AS.get(kind, kind) for kind, entries in now.items() if entries != self._known[kind]}
        self._known |= now
        for kind in sorted(changed):
            self._client.notify(f"notifications/{kind}/list_changed", {})
