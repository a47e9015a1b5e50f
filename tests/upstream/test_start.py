"""Starting servers that are slow, noisy, missing or failing."""

import shlex
import sys

import pytest

from tests.support.client import body, until
from tests.support.home import MCPPROXY
from tests.support.rig import alive, failure, posix_only, start, works


def test_a_slow_server_delays_nobody_and_comes_up_in_the_same_session(modern_rig):
    gate, client = modern_rig.root / "gate", modern_rig.client
    slow = modern_rig.odd("slow", ["warm_cache"], gate=str(gate), settings={"start_timeout_seconds": 120})
    modern_rig.mock("fast")
    assert client.tool_names() == ["select_tools", "use_tool", "list_apps"]
    waiting = start(client, "slow__warm_cache")
    assert works(client, "fast")
    assert "slow is still starting" in client.select("warm cache")["note"]
    assert client.apps()["slow"]["status"] == "starting"

    gate.touch()
    assert body(client.wait(waiting))["tool"] == "warm_cache"
    assert client.found("warm cache")[0] == "slow__warm_cache"
    assert len(slow.pids) == 1


def test_a_silent_server_is_stopped_at_its_limit_and_the_setting_is_named(rig):
    mock = rig.odd("mute", gate=str(rig.root / "never"), settings={"start_timeout_seconds": 1})
    error = failure(rig.client.use("mute__echo"), "app_unavailable", "no")
    assert "'mute'" in error["message"] and "start_timeout_seconds" in error["message"]
    assert not [entry for entry in mock.received("waiting") if alive(entry["pid"])]


def test_noise_on_stdout_and_stderr_costs_nothing(either_rig):
    either_rig.odd("noisy", noisy=True)
    assert works(either_rig.client, "noisy") and works(either_rig.client, "noisy")


@pytest.mark.parametrize("probe", ["dies", "ignored"])
def test_a_server_that_the_era_probe_upsets_works_and_is_not_probed_again(modern_rig, probe):
    mock = modern_rig.odd("old", ["echo", "crash"], probe=probe)
    assert works(modern_rig.client, "old")
    modern_rig.client.use("old__crash")
    mock.respec(tools=["echo"], era="both")
    assert works(modern_rig.client, "old")
    assert not mock.received("server/discover")


def test_a_server_that_the_era_probe_silences_works_from_its_next_start(modern_rig):
    modern_rig.odd("old", probe="hangs", settings={"start_timeout_seconds": 1.5})
    until(lambda: works(modern_rig.client, "old"))


@posix_only
def test_a_launcher_is_found_in_the_users_bin_folder_and_a_missing_one_names_the_cure(home):
    entry = home.mock("found").entry
    folder = home.user / ".nvm/versions/node/v22.1.0/bin"
    folder.mkdir(parents=True)
    # As npx does with node, the launcher looks for its interpreter on PATH.
    for name, line in {"test-npx": 'test-node "$@"', "test-node": f'{shlex.quote(entry["command"])} "$@"'}.items():
        (folder / name).write_text(f"#!/bin/sh\nexec {line}\n")
        (folder / name).chmod(0o755)
    home.add("found", command="test-npx", args=entry["args"])
    home.add("absent", command="no-such-launcher")
    home.env["PATH"] = "/usr/bin:/bin"
    client = home.serve()
    assert works(client, "found")
    app = until(lambda: (app := client.apps()["absent"])["status"] == "failed" and app)
    assert "'no-such-launcher' was not found" in app["detail"] and "absolute path" in app["detail"]


def test_each_reason_that_a_command_cannot_run_is_named(rig):
    (rig.root / "plain").write_text("text")
    (rig.root / "binary.exe").write_bytes(b"\0\1")
    (rig.root / "binary.exe").chmod(0o755)
    cases = {
        "is not executable": {"command": str(rig.root / "plain")},
        "could not be run": {"command": str(rig.root / "binary.exe")},
        "the rest in `args`": {"command": "npx -y server"},
        "Correct `cwd`": {"command": sys.executable, "cwd": str(rig.root / "gone")},
        "TRANSIT_UNSET is not set": {"command": sys.executable, "args": ["${TRANSIT_UNSET}"]},
    }
    rig.mock("good")
    for number, (cause, entry) in enumerate(cases.items()):
        rig.add(f"bad{number}", **entry)
        assert cause in failure(rig.client.use(f"bad{number}__x"), "app_unavailable", "no")["message"]
        assert cause in rig.client.apps()[f"bad{number}"]["detail"]
    assert works(rig.client, "good")


def test_a_server_gets_the_proxys_environment_and_its_own_expanded_settings(rig):
    mock = rig.odd("app", ["env", "where"])
    (rig.root / "expanded").mkdir()
    rig.add(
        "app",
        command=mock.entry["command"],
        args=[*mock.entry["args"], "${TRANSIT_WORD}", "${NOPE:-fallback}", "$${KEPT}"],
        env={"OWN": "${env:TRANSIT_WORD}!"},
        cwd=str(rig.root / "${TRANSIT_WORD}"),
    )
    env, where = body(rig.client.use("app__env")), body(rig.client.use("app__where"))
    assert (env["OWN"], env["TRANSIT_WORD"]) == ("expanded!", "expanded")
    assert where["argv"] == ["expanded", "fallback", "${KEPT}"]
    assert (rig.root / "expanded").samefile(where["cwd"])


def test_a_server_that_quits_shows_its_code_and_last_words_backs_off_and_recovers(rig):
    mock, client = rig.odd("quits", needs=str(rig.root / "setting")), rig.client
    rig.mock("good")
    error = failure(client.use("quits__echo"), "app_unavailable", "no")
    assert "exited with code 2" in error["message"] and error["stderr"] == "missing FOO"
    until(lambda: "The next try is in" in body(client.use("quits__echo"))["message"])
    for _ in range(20):
        app = client.apps()["quits"]
        assert (app["status"], app["connected"]) == ("failed", False)
        assert "code 2" in app["detail"] and "missing FOO" in app["detail"]
    assert 2 <= len(mock.pids) < 10
    assert works(client, "good")

    (rig.root / "setting").touch()
    until(lambda: client.apps()["quits"]["status"] == "idle")
    assert works(client, "quits")


def test_a_server_with_a_cached_catalog_stops_being_down_without_a_call(rig):
    setting = rig.root / "setting"
    setting.touch()
    mock = rig.odd("app", needs=str(setting))
    until(lambda: rig.client.apps()["app"]["status"] == "idle" and not alive(mock.pids[0]))
    setting.unlink()
    failure(rig.client.use("app__echo"), "app_unavailable", "no")
    assert "is down" in rig.client.select("echo")["results"][0]["note"]
    setting.touch()
    until(lambda: "is down" not in rig.client.select("echo")["results"][0].get("note", ""))


def test_a_proxy_that_names_itself_as_a_server_does_not_multiply_without_end(rig):
    rig.add("me", command=MCPPROXY[0], args=[*MCPPROXY[1:], "serve"])
    inner = {"name": "me__use_tool", "inputs": {"name": "me__use_tool", "inputs": {"name": "me__list_apps"}}}
    assert "running inside itself" in body(rig.client.use("me__use_tool", inner))["message"]
