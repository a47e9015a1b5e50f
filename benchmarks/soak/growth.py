"""Whether time and memory grow faster than the input, the result or the catalog. Exits with 1 if one does."""

import argparse
import sys
import threading
import time
from contextlib import suppress

import psutil

from benchmarks.soak.heavy import LOAD_TABLE, add_secret, table, text
from benchmarks.soak.load import SERVER, is_mock, new_home
from benchmarks.soak.pings import pinging, serve_tapped
from tests.support.client import until

FACTOR = 10
# Room for noise. Quadratic growth would give 100.
ALLOWED = 13
# Below these, a figure is mostly the clock's or the allocator's grain.
FLOOR_SECONDS, FLOOR_MEGABYTES = 0.01, 3


def calls(tool, inputs):
    def case(home, size, repeats):
        home.mock("app", [LOAD_TABLE, "big", "table"], settings=add_secret(home), script=SERVER)
        (client, proxy), given = serve_tapped(home), inputs(size)
        client.use("app__count", {"rows": table(2)})

        def work():
            for _ in range(repeats):
                result = client.use(f"app__{tool}", given)
                assert not result.get("isError"), result

        return client, proxy, work, repeats

    return case


def catalog(home, size, repeats):
    """Listing, masking and caching a new server, the first search by keywords, and a call."""
    settings = add_secret(home)
    home.mock("small", settings=settings)
    client, proxy = serve_tapped(home)
    client.use("small__echo")
    client.found("echo")
    schema = {
        "type": "object",
        "properties": {f"field_{n}": {"type": "string", "description": "A field."} for n in range(6)},
    }
    tools = [
        {"name": f"tool_{n}", "description": f"Changes record {n}. " * 8, "inputSchema": schema} for n in range(size)
    ]

    def work():
        home.mock("app", tools, settings=settings)
        assert not client.use("app__tool_1").get("isError")
        until(lambda: client.found("changes record 7"))

    return client, proxy, work, 1


# Each case, its usual size, and the unit of that.
CASES = {
    "input table": (calls("count", lambda rows: {"rows": table(rows)}), 2000, "rows of 20 cells"),
    "input text": (calls("count", lambda size: {"file": "x" * size}), 1_000_000, "characters"),
    "result table": (calls("table", lambda rows: {"rows": rows}), 2000, "rows of 20 cells"),
    "result text": (calls("big", text), 1_000_000, "characters"),
    "catalog": (catalog, 1000, "tools"),
}


def usage(proxy):
    """The processor seconds and resident megabytes of the proxy and its helpers, without the servers."""
    seconds = megabytes = 0
    for process in [proxy, *proxy.children(recursive=True)]:
        with suppress(psutil.Error):
            if not is_mock(process):
                seconds += sum(process.cpu_times()[:2])
                megabytes += process.memory_info().rss / 2**20
    return seconds, megabytes


def measure(case, size, repeats):
    """In a new proxy: processor seconds for one turn, the rise of its peak memory, and the worst ping meanwhile."""
    with new_home() as home:
        client, proxy, work, turns = case(home, size, repeats)
        done = threading.Event()
        (seconds, base), peaks = usage(proxy), []

        def watch():
            while not done.wait(0.02):
                peaks.append(usage(proxy)[1])

        threading.Thread(target=watch, daemon=True).start()
        with pinging(client) as pings:
            work()
            time.sleep(0.02)
        done.set()
        after, last = usage(proxy)
        client.close()
        return (after - seconds) / turns, max(*peaks, last, base) - base, max(pings, default=0)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak.growth", description=__doc__)
    parser.add_argument("--repeats", type=int, default=5, help="calls for each figure")
    repeats, too_fast = parser.parse_args().repeats, []
    print("| what | usual size | processor ms | more MB at the peak | worst ping, ms |\n|---|---|---|---|---|")
    for name, (case, size, unit) in CASES.items():
        usual, large = (measure(case, size * factor, repeats) for factor in (1, FACTOR))
        times = large[0] / max(usual[0], FLOOR_SECONDS)
        memory = large[1] / max(usual[1], FLOOR_MEGABYTES)
        print(
            f"| {name} | {size:,} {unit} | {usual[0] * 1000:.0f}, {large[0] * 1000:.0f} (×{times:.1f}) "
            f"| {usual[1]:.0f}, {large[1]:.0f} (×{memory:.1f}) | {usual[2]:.0f}, {large[2]:.0f} |",
            flush=True,
        )
        too_fast += [name] if max(times, memory) > ALLOWED else []
    if too_fast:
        sys.exit(f"Faster than linear: {', '.join(too_fast)}")


if __name__ == "__main__":
    main()
