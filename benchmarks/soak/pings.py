"""Timing pings to a proxy while it works."""

import sys
from contextlib import contextmanager
from pathlib import Path

import psutil

from tests.support.client import RawClient
from tests.support.home import MCPPROXY

TAP = Path(__file__).with_name("tap.py")


def serve_tapped(home, **options):
    """A client whose proxy can be pinged, and that proxy's process."""
    client = RawClient([sys.executable, TAP, *MCPPROXY, "serve"], home.env, cwd=home.root, **options)
    # On Windows each Python of a virtual environment is the child of a launcher.
    chain = psutil.Process(client.process.pid).children(recursive=True)
    return client, [each for each in chain if each.cmdline()[1:] == [*MCPPROXY[1:], "serve"]][-1]


@contextmanager
def pinging(client):
    """A list, which has the milliseconds of each ping once the block has ended."""
    milliseconds = []
    client.request("tap/start")
    yield milliseconds
    milliseconds += client.request("tap/stop")["milliseconds"]


def summary(milliseconds):
    ordered = sorted(milliseconds)
    median, p99 = ordered[len(ordered) // 2], ordered[len(ordered) * 99 // 100]
    return f"{len(ordered)} pings: median {median:.1f} ms, p99 {p99:.0f} ms, worst {ordered[-1]:.0f} ms"
