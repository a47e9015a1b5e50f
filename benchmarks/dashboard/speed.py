"""How soon each screen is ready with 10,000 tools and 50,000 events.

    python -m benchmarks.dashboard.speed TOOLS.jsonl

Each line of the file has a tool's name, description and input schema; they are repeated to fill 100 servers.
"first" is the screen's first visit in a new `mcpproxy ui`, and "again" the median of five more.
"""

import itertools
import json
import statistics
import sys
import time
from pathlib import Path

from benchmarks.dashboard.lab import chromium, fill_log, throwaway_home
from mcpproxy.core.types import Tool
from mcpproxy.stores.catalogs import Catalog, CatalogStore
from mcpproxy.stores.config.load import load_config
from mcpproxy.stores.pins import Pins
from tests.support.dashboard import running_ui

SERVERS, TOOLS_EACH, EVENTS = 100, 100, 50_001
SCREENS = {
    "Now": "",
    "Tools": "tools",
    "Tools, searched": "tools?q=list+file&profile=claude-code",
    "Approvals": "approvals",
    "Activity": "activity",
    "Activity, searched": "activity?q=directory&period=week",
    "Try": "try",
    "Servers": "servers",
}


def fill(home, rows):
    rules = {"deny": ["*delete*"], "confirm": ["@destructive"]}
    home.config["servers"] = {f"app{n}": {"command": "unused", "args": [str(n)], **rules} for n in range(SERVERS)}
    home.config["profiles"] = {"claude-code": {"auto_approve": ["@reads", *(f"app{n}__get*" for n in range(20))]}}
    home.save()
    supply, tasks = itertools.cycle(rows), {}
    for name, server in load_config(home.paths.config).servers.items():
        tools = [
            Tool(
                name, {"name": f"{row['name']}_{n}", "description": row.get("description"), "inputSchema": schema(row)}
            )
            for n, row in zip(range(TOOLS_EACH), supply, strict=False)
        ]
        CatalogStore(home.paths).save(server, Catalog(tools))
        Pins(home.paths).pin(name, tools)
        tasks[tools[0].summary(60)] = [tool.full_name for tool in tools[:3]]
    fill_log(home, tasks, EVENTS, days=30)


def schema(row):
    return row.get("input_schema") or row.get("inputSchema") or {"type": "object"}


def seconds_until_drawn(tab, address):
    started = time.perf_counter()
    assert tab.goto(address).ok
    tab.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
    return time.perf_counter() - started


def main(path):
    rows = [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines()]
    with throwaway_home() as home, chromium() as browser:
        fill(home, rows)
        tab = browser.new_page()
        print("| screen | first | again |\n|---|---|---|")
        for title, screen in SCREENS.items():
            with running_ui(home, "--no-browser") as link:
                first, *later = (seconds_until_drawn(tab, link + screen) for _ in range(6))
                tab.goto("about:blank")
            print(f"| {title} | {first:.2f} s | {statistics.median(later):.2f} s |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
