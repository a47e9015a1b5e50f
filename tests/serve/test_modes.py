"""The direct list, and recommended tools that join the list."""

from tests.support.client import body, until
from tests.support.rig import failure

CHANGED = "notifications/tools/list_changed"
THREE = ["select_tools", "use_tool", "list_apps"]


def test_without_recommendation_the_allowed_tools_are_listed_whole_and_changes_are_announced(either_rig):
    client = either_rig.client
    big = {"name": "big", "title": "Big", "inputSchema": {"type": "object"}, "annotations": {"x": 1}, "future": None}
    either_rig.config["gateway"] = {"recommendation": False}
    mock = either_rig.mock("app", [big, "swap", "secret"], settings={"deny": ["secret"]})
    until(lambda: client.tool_names() == ["app__big", "app__swap", "list_apps"])
    assert client.request("tools/list")["tools"][0] == {**big, "name": "app__big"}
    assert client.call("app__big", {"times": 100_000})["content"][0]["text"] == "x" * 100_000
    for name in ("app__secret", "select_tools"):
        failure(client.call(name), "unknown_tool", "no")
    assert [call["name"] for call in mock.calls] == ["big"]

    if client.era == "modern":
        listen = client.send("subscriptions/listen", {"notifications": {"toolsListChanged": True}})
        until(lambda: client.notifications("notifications/subscriptions/acknowledged"))
    client.messages.clear()
    client.call("app__swap", {"tools": ["fresh"]})
    until(lambda: client.notifications(CHANGED))
    assert client.tool_names() == ["app__fresh", "list_apps"]
    if client.era == "modern":
        client.notify("notifications/cancelled", {"requestId": listen})


def test_a_flag_beats_the_profile_which_beats_the_gateway(home):
    home.config |= {"gateway": {"recommendation": False}, "profiles": {"p": {"recommendation": True}}}
    home.mock("app", instructions="Echo with care.")
    by_profile, by_flag = home.serve("--profile", "p"), home.serve("--profile", "p", "--no-recommendation")
    assert by_profile.tool_names() == THREE
    until(lambda: by_flag.tool_names() == ["app__echo", "list_apps"])
    home.config |= {"gateway": {}, "profiles": {"p": {"recommendation": False}}}
    home.save()
    until(lambda: by_profile.tool_names() == ["app__echo", "list_apps"])


def test_recommended_tools_join_the_list_only_in_the_legacy_era(either_rig):
    client = either_rig.client
    either_rig.config["gateway"] = {"join_tools": True}
    either_rig.mock("app", ["paint_fence", "mow_lawn"])
    assert client.tool_names() == THREE
    until(lambda: client.found("paint the fence", limit=1))
    if client.era == "modern":
        assert client.tool_names() == THREE
    else:
        until(lambda: client.notifications(CHANGED))
        assert client.tool_names() == [*THREE, "app__paint_fence"]
        assert body(client.call("app__paint_fence"))["tool"] == "paint_fence"


def test_the_direct_list_is_suggested_only_while_it_is_smaller(rig):
    rig.mock("small")
    until(lambda: "recommendation = false" in body(rig.client.call("list_apps")).get("note", ""))
    rig.mock("large", [f"tool_{number}" for number in range(90)])
    until(lambda: rig.client.apps()["large"]["status"] == "idle")
    assert "note" not in body(rig.client.call("list_apps"))
