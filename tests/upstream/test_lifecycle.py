"""Crashes, restarts, idle stops, and what is left when the proxy ends."""

import shlex
import subprocess

import psutil
import pytest

from tests.support.client import RpcError, body, until
from tests.support.rig import ODD_SERVER, alive, failure, posix_only, says_state_is_new, start, works
from tests.support.systems import WINDOWS


@pytest.mark.parametrize("ending", ["EOF", pytest.param("SIGTERM", marks=posix_only), "SIGKILL"])
def test_no_descendant_outlives_the_proxy(home, ending):
    mock = home.mock("app", ["echo", "sleep"], script=ODD_SERVER, brood=True)
    words = [mock.entry["command"], *mock.entry["args"]]
    if WINDOWS:
        (home.root / "start.cmd").write_text("@" + subprocess.list2cmdline(words))
        home.add("app", command=str(home.root / "start.cmd"))
    else:
        home.add("app", command="/bin/sh", args=["-c", shlex.join(words) + "; :"])
    client = home.serve()
    call = start(client, "app__sleep", {"seconds": 100})
    until(lambda: mock.calls)
    descendants = [child.pid for child in psutil.Process(client.process.pid).children(recursive=True)]
    assert {*mock.pids, *(child["pid"] for child in mock.received("child"))} < set(descendants)

    if ending == "EOF":
        client.process.stdin.close()
    else:
        client.process.kill() if ending == "SIGKILL" else client.process.terminate()
    until(lambda: not any(map(alive, descendants)), 60)
    if ending != "SIGKILL":
        assert client.process.wait(60) == 0
        with pytest.raises(RpcError, match="Connection closed"):
            client.wait(call)


def test_a_crash_in_mid_call_is_reported_not_replayed_and_the_next_call_is_told(either_rig):
    mock, client = either_rig.mock("app", ["count", "crash", "sleep"], era="both"), either_rig.client
    assert not says_state_is_new(client.use("app__count"))
    bystander = start(client, "app__sleep", {"seconds": 100})
    until(lambda: len(mock.calls) == 2)
    error = failure(client.use("app__crash", {"say": "out of cheese"}), "outcome_unknown", "unknown")
    assert "'app' exited with code 3" in error["message"] and error["stderr"] == "out of cheese"
    failure(client.wait(bystander), "outcome_unknown", "unknown")
    app = client.apps()["app"]
    assert app["connected"] and "code 3" in app["detail"] and "out of cheese" in app["detail"]

    first, second = client.use("app__count"), client.use("app__count")
    assert body(first)["count"] == 1 and says_state_is_new(first) and not says_state_is_new(second)
    assert [call["name"] for call in mock.calls] == ["count", "sleep", "crash", "count", "count"]
    assert (client.apps()["app"]["status"], client.apps()["app"]["detail"]) == ("ready", "")


def test_the_first_restart_is_immediate_and_later_ones_back_off(rig):
    mock = rig.mock("app", ["echo", "crash"])
    errors = [body(rig.client.use("app__crash")) for _ in range(8)]
    assert [error["error"] for error in errors[:2]] == ["outcome_unknown"] * 2
    refused = [error for error in errors if error["ran"] == "no"]
    assert refused and all("The next try is in" in error["message"] for error in refused)
    assert len(mock.calls) == len(errors) - len(refused)
    until(lambda: works(rig.client, "app"))


def test_a_death_is_noticed_while_a_child_holds_the_pipes_and_the_child_is_ended(rig):
    mock = rig.odd("app", ["leave_heir"])
    assert "code 5" in failure(rig.client.use("app__leave_heir"), "outcome_unknown", "unknown")["message"]
    until(lambda: not alive(mock.received("child")[0]["pid"]), 60)


def test_a_call_right_after_a_kill_goes_to_a_new_process(rig):
    mock = rig.mock("app", ["count"])
    for _ in range(5):
        process = psutil.Process(body(rig.client.use("app__count"))["pid"])
        process.kill()
        psutil.wait_procs([process], 60)
    assert len(mock.calls) == len(mock.pids) == 5


@posix_only
def test_a_call_that_a_server_could_not_read_goes_to_a_new_process(rig):
    mock = rig.odd("app", ["echo", "go_deaf"])
    rig.client.use("app__go_deaf", {"close": True})
    rig.client.notify("notifications/roots/list_changed")
    until(lambda: mock.received("deaf"))
    assert works(rig.client, "app")
    assert not alive(mock.pids[0])


def test_a_server_that_stops_reading_times_out_and_holds_up_nobody(rig):
    mock = rig.odd("app", ["echo", "go_deaf"])
    rig.mock("good")
    rig.client.use("app__go_deaf", {"close": False})
    rig.client.notify("notifications/roots/list_changed")
    until(lambda: mock.received("deaf"))
    rig.add("app", **mock.entry, call_timeout_seconds=0.5)
    stuck = start(rig.client, "app__echo", {"text": "x" * 2_000_000})
    assert works(rig.client, "good")
    failure(rig.client.wait(stuck), "timeout", "unknown")
    assert "write blocked" not in rig.client.stderr


def test_searching_and_listing_from_the_cache_start_nothing_and_parallel_calls_share_a_process(home):
    mocks = [
        home.mock(f"app{n}", ["count"], resources=[{"uri": f"x://{n}"}], prompts=[{"name": "p"}]) for n in range(10)
    ]
    home.run("index")
    assert not any(alive(pid) for mock in mocks for pid in mock.pids)
    client = home.serve()
    assert len(client.found("count", limit=10)) == len(client.apps()) == 10
    assert len(client.request("resources/list")["resources"]) == len(client.request("prompts/list")["prompts"]) == 10
    assert [len(mock.pids) for mock in mocks] == [1] * 10

    answers = [body(client.wait(call)) for call in [start(client, "app3__count") for _ in range(10)]]
    assert sorted(answer["count"] for answer in answers) == list(range(1, 11))
    assert [len(mock.pids) for mock in mocks] == [1, 1, 1, 2, 1, 1, 1, 1, 1, 1]


def test_a_server_stops_when_idle_but_never_in_mid_call(rig):
    mock = rig.odd("app", ["count", "sleep"], listing="late_addition", settings={"idle_stop_seconds": 0.2})
    assert rig.client.use("app__sleep", {"seconds": 0.8})["content"][0]["text"] == "awake"
    until(lambda: not alive(mock.pids[-1]))
    assert rig.client.apps()["app"]["status"] == "idle"
    assert says_state_is_new(rig.client.use("app__count"))


def test_calls_that_race_with_idle_stops_all_succeed(rig):
    mock = rig.mock("app", settings={"idle_stop_seconds": 0.001})
    for number in range(8):
        calls = [start(rig.client, "app__echo", {"n": [number, n]}) for n in range(3)]
        assert [body(rig.client.wait(call))["arguments"]["n"] for call in calls] == [[number, n] for n in range(3)]
    assert len(mock.calls) == 24


def test_a_server_started_only_to_be_listed_is_stopped_and_that_is_no_restart(rig):
    mock = rig.mock("app")
    until(lambda: rig.client.found("echo"))
    until(lambda: not alive(mock.pids[0]))
    assert not says_state_is_new(rig.client.use("app__echo"))
    assert rig.client.apps()["app"]["status"] == "ready" and alive(mock.pids[1])


def test_a_first_call_joins_the_start_that_lists_and_a_refused_one_does_not_waste_it(rig):
    mock = rig.mock("app", [{"name": "echo", "inputSchema": {"type": "object", "required": ["text"]}}], delay=0.2)
    failure(rig.client.use("app__echo"), "invalid_inputs", "no")
    assert body(rig.client.use("app__echo", {"text": "a"}))["arguments"] == {"text": "a"}
    assert len(mock.pids) == 1
