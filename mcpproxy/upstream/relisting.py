"""When a running server is listed again: after each change that it announces, but ever less often if it never stops."""

from __future__ import annotations

import anyio

# The pause after a listing doubles from the first to the second while a server keeps announcing changes.
FIRST_PAUSE_SECONDS = 0.02
LONGEST_PAUSE_SECONDS = 1.0


class Relisting:
    """Tells the lister when a listing is due, and others when it is done. The first one is due at once."""

    def __init__(self) -> None:
        self._due = anyio.Event()
        self._due.set()
        self._done = self._under_way = anyio.Event()
        self._pause = FIRST_PAUSE_SECONDS
        self._worth_waiting = True

    def request(self, *, announced: bool) -> None:
        """Ask for a listing. A search waits for it only if the server announced a change, and seldom does."""
        if not self._due.is_set():
            self._due.set()
            self._done = anyio.Event()
            self._worth_waiting = announced and self._pause < LONGEST_PAUSE_SECONDS

    def is_due(self) -> bool:
        return self._due.is_set()

    def is_worth_waiting_for(self) -> bool:
        return self._worth_waiting and not self._done.is_set()

    def give_up_waiting(self) -> None:
        self._worth_waiting = False

    async def wait_until_done(self) -> None:
        """Wait for the end of a listing that began after the latest request."""
        await self._done.wait()

    def begin(self) -> None:
        """A listing begins. A request that comes during it needs another."""
        self._due, self._under_way = anyio.Event(), self._done

    def finish(self) -> None:
        self._under_way.set()

    async def wait_until_due(self) -> None:
        await anyio.sleep(self._pause)
        self._pause = min(self._pause * 2, LONGEST_PAUSE_SECONDS)
        with anyio.move_on_after(LONGEST_PAUSE_SECONDS):
            await self._due.wait()
            return
        self._pause = FIRST_PAUSE_SECONDS
        await self._due.wait()

    def end(self) -> None:
        """No listing will follow, so nobody should wait for one."""
        self.finish()
        self._done.set()
