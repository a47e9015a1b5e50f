"""What both runs need: a throw-away home, a made-up activity log, and Chromium."""

import random
import shutil
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

from mcpproxy.stores.activity.database import ActivityDatabase
from tests.support.home import Home
from tests.support.keyrings import fake_keyring

FAILURES = [("timeout", "No answer within 300 seconds."), ("tool_error", "No such file or directory: notes/plan.md")]


@contextmanager
def throwaway_home():
    with tempfile.TemporaryDirectory() as folder:
        home = Home(Path(folder))
        home.env |= fake_keyring(home.root / "ring").env
        try:
            yield home
        finally:
            home.close()


@contextmanager
def chromium():
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))))
    with sync_playwright() as playwright, closing(playwright.chromium.launch(executable_path=program)) as browser:
        yield browser


def fill_log(home, tasks, count, days):
    """About `count` events over `days`. `tasks` maps the words of a search to the tools that it finds."""
    rng, events, choices = random.Random(1), [], list(tasks.items())
    starts = sorted(time.time() - 60 - days * 86_400 * rng.random() ** 1.5 for _ in range(count // 3))
    for number, start in enumerate(starts):
        task, tools = rng.choice(choices)
        shared = {"session": f"{number // 12:08x}", "client": "claude-code", "profile": "claude-code"}
        shared |= {"cwd": str(home.user / "shop"), "query_id": f"q_{number:08x}"}
        sizes = {"reply_bytes": rng.randint(900, 3200), "catalog_bytes": 48_000, "listed_bytes": 3000}
        search = {"kind": "search", "tasks": [task], "tools": tools, "match": ["good"], "ms": rng.uniform(20, 90)}
        events.append({**shared, **search, **sizes, "time": start})
        for step in (1, 2):
            name = tools[(step - 1) % len(tools)]
            call = {"kind": "call", "tool": name, "server": name.partition("__")[0], "input_names": ["path"]}
            call |= {"outcome": "ok", "ms": rng.lognormvariate(4, 1), "result_bytes": rng.randint(80, 9000)}
            if rng.random() < 0.06:
                call["outcome"], call["error"] = rng.choice(FAILURES)
            events.append({**shared, **call, "time": start + 3 * step})
    with closing(ActivityDatabase(home.paths)) as log:
        log.append(sorted(events, key=lambda event: event["time"]))
