"""What makes a soak heavy: large inputs, large results, slow hooks and a secret to mask."""

from tests.support.helpers import hook
from tests.support.keyrings import fake_keyring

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
