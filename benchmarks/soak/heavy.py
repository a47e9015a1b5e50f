"""What makes a soak heavy: large inputs, large results, slow hooks and a secret to mask. And the pings beside them."""

import threading
import time

from tests.support.helpers import hook
from tests.support.keyrings import fake_keyring

PING_PAUSE_SECONDS = 0.01
SECRET = "soak-secret-0123456789"
CELL = {"anyOf": [{"type": kind} for kind in ("null", "boolean", "number", "string")]}
TABLE = {"type": "array", "items": {"type": "array", "items": CELL}}
LOAD_TABLE = {"name": "count", "inputSchema": {"type": "object", "properties": {"rows": TABLE}}}


def table(rows):
    return [[f"r{row}c{column}" if column % 2 else row * column for column in range(20)] for row in range(rows)]


def text(characters):
    line = f"A line of a log, one in a thousand with {SECRET}.\n" + "An ordinary line, with nothing to hide.\n" * 999
    return {"text": line, "times": characters // len(line)}


def heavy_mix():
    """Each tool, its inputs, and its share of the calls, beside the ordinary hundred."""
    return [
        ("count", {"rows": table(2000)}, 0.5),
        ("count", {"file": "x" * 5_000_000}, 0.1),
        ("big", text(10_000_000), 0.2),
        ("table", {"rows": 20_000}, 0.2),
        ("hooked", {}, 0.5),
    ]


def add_secret(home):
    """The settings of a server that has a keyring secret, so that every message is searched for it."""
    ring = fake_keyring(home.root / "ring")
    ring.set("soak", SECRET)
    home.env |= ring.env
    return {"env": {"KEY": "${keyring:soak}"}}


def add_hooks(home):
    slow = "import time; time.sleep(0.5); "
    home.config["hooks"] = [
        hook("before_call", slow + "say(decision='allow')", tools=["*__hooked"], timeout_seconds=60),
        hook("after_call", slow + "say()", tools=["*__hooked", "s0__table", "s1__big"], timeout_seconds=60),
        hook("access", "import time; time.sleep(1.2); say(hide=[])", timeout_seconds=60),
    ]
    home.save()


class Pinger:
    """Pings without pause. A time runs from before the write, so it includes the wait behind a large input."""

    def __init__(self, client):
        self._client, self._stopped, self.milliseconds = client, threading.Event(), []
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *details):
        self._stopped.set()
        self._thread.join()

    def _run(self):
        while not self._stopped.wait(PING_PAUSE_SECONDS):
            started = time.perf_counter()
            self._client.request("ping")
            self.milliseconds.append((time.perf_counter() - started) * 1000)


def summary(milliseconds):
    ordered = sorted(milliseconds)
    median, p99 = ordered[len(ordered) // 2], ordered[len(ordered) * 99 // 100]
    return f"{len(ordered)} pings: median {median:.1f} ms, p99 {p99:.0f} ms, worst {ordered[-1]:.0f} ms"
