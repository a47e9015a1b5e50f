"""Edits of the config under a running proxy."""

from tests.support.client import body, until
from tests.support.home import Mock
from tests.support.rig import alive, failure, says_state_is_new, start, works


def test_an_edit_restarts_or_stops_only_its_servers_and_lets_their_calls_finish(rig):
    client, gate = rig.client, rig.root / "go"
    mocks = {name: rig.odd(name, ["count", "hold", "env"]) for name in ("kept", "changed", "removed")}
    held = {name: start(client, f"{name}__hold", {"until": str(gate)}) for name in mocks}
    until(lambda: all(mock.calls for mock in mocks.values()))
    rig.config["servers"]["kept"]["description"] = "Only its description is new"
    rig.config["servers"]["changed"]["env"] = {"MODE": "new"}
    del rig.config["servers"]["removed"]
    rig.save()

    result = client.use("changed__env")
    assert body(result)["MODE"] == "new" and says_state_is_new(result)
    failure(client.use("removed__count"), "unknown_tool", "no")
    gate.touch()
    pids = {name: body(client.wait(call))["pid"] for name, call in held.items()}
    until(lambda: not alive(pids["changed"]) and not alive(pids["removed"]))
    assert body(client.use("kept__count"))["pid"] == pids["kept"]


def test_add_server_reaches_an_idle_proxy_which_tells_its_client(rig):
    mock = Mock(rig.root / "mocks", "added", {"tools": ["paint_fence"]})
    rig.client.tool_names()
    rig.client.messages.clear()
    rig.run("add-server", "added", "--", mock.entry["command"], *mock.entry["args"])
    until(lambda: rig.client.notifications("notifications/tools/list_changed"))
    assert "added" in rig.client.request("tools/list")["tools"][0]["description"]
    assert rig.client.found("paint the fence") == ["added__paint_fence"]
    assert len(mock.pids) == 1


def test_a_broken_edit_keeps_the_last_good_config_and_list_apps_says_so(rig):
    mock = rig.mock("app")
    assert works(rig.client, "app")
    rig.paths.config.write_text("[servers.app\n")
    assert "last good config" in body(rig.client.call("list_apps"))["config_error"]
    assert works(rig.client, "app")
    rig.save()
    assert "config_error" not in body(rig.client.call("list_apps"))
    assert works(rig.client, "app") and len(mock.pids) == 1


def test_a_server_that_is_disabled_as_it_starts_leaves_no_process(rig):
    mock = rig.odd("app", gate=str(rig.root / "never"))
    (waiting,) = until(lambda: mock.received("waiting"))
    rig.add("app", **mock.entry, enabled=False)
    assert rig.client.apps()["app"]["status"] == "disabled"
    until(lambda: not alive(waiting["pid"]))
