"""The activity log, and what `log` and `stats` make of it."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import datetime

import anyio
import pytest

from mcpproxy.clients.context_size import definition_bytes
from mcpproxy.core.masking import Masker
from mcpproxy.core.types import compact
from mcpproxy.core.workspace import Workspace
from mcpproxy.runtime import open_runtime
from mcpproxy.stores.activity import Activity
from mcpproxy.stores.activity.database import ActivityDatabase, EventFilter
from mcpproxy.stores.activity.moments import read_moment
from tests.support.helpers import files_holding, tool
from tests.support.home import MCPPROXY
from tests.support.memory import MemoryServer, window
from tests.support.mock_server import text


@pytest.fixture(autouse=True)
def patient_flush(monkeypatch):
    monkeypatch.setattr("mcpproxy.stores.activity.recorder.FLUSH_SECONDS", 60)


def record(home, *events, masker=None):
    activity = Activity(home.paths, masker or Masker())
    for fields in events:
        activity.record({"kind": "call", "tool": "app__go", "outcome": "ok", **fields}, {"session": "s"})
    activity.close()


def events(run, *flags):
    return json.loads(run("log", "--json", *flags))["events"]


def test_a_search_its_calls_and_decisions_are_joined_and_hold_no_values(home, run):
    tools = [tool("note", "Save a note"), tool("wipe"), *(tool(f"other{n}", "word " * 200) for n in range(20))]
    home.mock("app", tools, settings={"confirm": ["wipe"]})
    run("index")
    proxy = home.serve()
    listed = proxy.request("tools/list")["tools"]
    reply = proxy.select("save a note", limit=1)
    for name in ("app__note", "app__wipe"):
        proxy.call("use_tool", {"name": name, "inputs": {"text": "private words"}, "query_id": reply["query_id"]})
    proxy.use("app__note")
    proxy.use("app__nope")
    proxy.close()

    joined = events(run, "--query-id", reply["query_id"])
    assert [event["kind"] for event in joined] == ["search", "call", "decision", "call"]
    assert joined[1]["input_names"] == ["text"]
    # The waiting request needs them, to show them to the person.
    assert files_holding(home.folder, "private words") == [home.paths.data / "approvals.json"]
    assert [event["outcome"] for event in events(run, "--failed")] == ["needs_approval", "unknown_tool"]
    assert len(events(run, "--tool", "*__wipe")) == 2 and len(events(run, "--app", "app", "--since", "1h")) == 6
    assert not events(run, "--profile", "other") and not events(run, "--since", "2999-01-01")
    assert "save a note -> app__note" in run("log")

    run("search", "a search from a terminal saves no context")
    stats = json.loads(run("stats", "--json"))
    assert (stats["tools"][0]["name"], stats["tools"][0]["calls"]) == ("app__note", 2)
    assert stats["failures"] == {"unknown_tool": 1}
    direct = sum(definition_bytes(f"app__{one['name']}", one) for one in tools)
    standing = len(compact(listed)) + len(proxy.hello["instructions"])
    assert stats["context"]["saved_bytes"] == direct - standing - len(compact(reply).encode())
    assert "Counted once" in run("stats")


def test_inputs_are_logged_only_when_asked_for_and_logging_can_be_off(home, run):
    home.mock("app")
    for settings in ({"log_activity": False}, {}, {"log_inputs": True}):
        home.config["gateway"] = settings
        home.save()
        run("call", "app__echo", '{"text": "hello"}')
    assert [event.get("inputs") for event in events(run)] == [None, {"text": "hello"}]
    run("log", "--clear")
    assert not files_holding(home.paths.data, "hello")


def test_the_log_is_private_masked_and_bounded(home, run):
    masker = Masker()
    masker.add("key", "s3cr3t-" * 4)
    record(home, {"inputs": {"text": "x" * 3980 + "s3cr3t-" * 4 + "y" * 10**6}}, masker=masker)
    assert len(events(run)[0]["inputs"]) < 4100 and not files_holding(home.paths.data, "s3cr3t")
    if sys.platform != "win32":
        assert ActivityDatabase(home.paths).path.stat().st_mode & 0o077 == 0

    with closing(ActivityDatabase(home.paths, max_events=50, max_bytes=200_000)) as store:
        store.append([{"time": 1, "n": n} for n in range(200)])
        assert [event["n"] for event in store.read(EventFilter())] == list(range(150, 200))
        for n in range(100):
            store.append([{"time": 1, "n": n, "text": "x" * 20_000}])
        assert store.read(EventFilter())[-1]["n"] == 99
    assert store.path.stat().st_size < 300_000


def test_a_log_that_cannot_be_written_costs_no_call(home, run):
    home.mock("app")
    home.paths.data.mkdir()
    ActivityDatabase(home.paths).path.write_text("not a database " * 100)
    assert '"tool": "echo"' in run("call", "app__echo")
    assert "delete the file" in run("log", status=1)


def test_a_newer_format_is_left_alone(home, run):
    record(home, {})
    with closing(sqlite3.connect(ActivityDatabase(home.paths).path)) as db:
        db.execute("PRAGMA user_version = 2")
        record(home, {})
        assert db.execute("SELECT count(*) FROM events").fetchone() == (1,)
    assert "Upgrade mcpproxy" in run("stats", status=1)


def test_follow_prints_new_events_one_to_a_line(home):
    record(home, {"tool": "app__first"})
    argv = [*MCPPROXY, "log", "--follow", "--tool", "app__*"]
    with subprocess.Popen(argv, env=home.env, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert "app__first" in process.stdout.readline()
            record(home, {"tool": "other__skipped"}, {"tool": "app__\x1b[2J\nsecond"})
            assert "app__\\u001b[2J second" in process.stdout.readline()
        finally:
            process.kill()


def test_an_empty_log_and_a_bad_time_are_explained(home, run):
    assert "Nothing is logged yet" in run("log") and "Nothing is logged yet" in run("stats")
    assert "30m" in run("log", "--since", "lately", status=2)
    assert not home.paths.data.exists()


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("yesterday", datetime(2026, 3, 3)),
        ("Today", datetime(2026, 3, 4)),
        ("thursday", datetime(2026, 2, 26)),
        ("9:05", datetime(2026, 3, 4, 9, 5)),
        ("yesterday at 17:30", datetime(2026, 3, 3, 17, 30)),
        ("30m", datetime(2026, 3, 4, 11, 30)),
        ("10s", datetime(2026, 3, 4, 11, 59, 50)),
        ("2 hours ago", datetime(2026, 3, 4, 10)),
        ("2026-01-31 09:00", datetime(2026, 1, 31, 9)),
    ],
)
def test_a_moment_is_read_as_people_name_it(text, moment):
    assert read_moment(text, datetime(2026, 3, 4, 12)) == moment.timestamp()


def test_the_log_says_where_a_call_failed_and_why_and_stats_what_cost_most(home, run):
    class Server(MemoryServer):
        async def tool_fail(self, inputs):
            return {**text("No such file. " * 20 + "key: hunter22-hunter23 " * 9), "isError": True}

    home.add("app", command="unused")

    async def main():
        async with open_runtime(home.paths, lambda config: Server("fail", "small", "large")) as runtime:
            runtime.masker.add_literal("KEY", "hunter22-hunter23")
            async with window(runtime, workspace=Workspace({}, str(home.user))) as client:
                for name, size in (("small", 10), ("large", 5000), ("large", 3000), ("fail", 0), ("gone", 0)):
                    await client.use(f"app__{name}", {"x": "x" * size})

    anyio.run(main)
    failed, unknown = events(run, "--failed", "--since", "yesterday", "--folder", home.root)
    assert failed["error"].startswith("No such file.") and len(failed["error"]) == 301 and "hunter" not in str(failed)
    assert "There is no tool" in unknown["error"] and failed["cwd"] == str(home.user.resolve())
    assert "tool_error: No such file." in run("log") and str(home.user.resolve()) in run("log")
    assert events(run, "--until", "yesterday") == events(run, "--folder", home.folder) == []
    costly = json.loads(run("stats", "--json"))["costly"]
    assert costly[0] == {"name": "app__large", "results": 2, "total_bytes": 8018, "largest_bytes": 5009}
