"""Resources, templates, prompts and completions."""

import pytest

from tests.support.client import ENVELOPE, RpcError, until
from tests.support.rig import alive

UPDATED = "notifications/resources/updated"


def read(client, uri):
    (content,) = client.request("resources/read", {"uri": uri})["contents"]
    assert content["uri"] == uri
    return content["text"]


def test_the_content_of_two_like_servers_is_offered_apart_and_reaches_its_own(either_rig):
    client = either_rig.client
    for name, era in [("one", "legacy"), ("two", "modern")]:
        either_rig.odd(
            name,
            era=era,
            resources=[{"uri": "x://same", "name": "same", "future": 1}, {"uri": f"x://{name}"}, {"name": "no uri"}],
            templates=[{"uriTemplate": "t://{id}", "name": "t"}],
            prompts=[{"name": "plan", "arguments": [{"name": "a"}, "junk"]}],
        )
    until(lambda: all(app["status"] == "idle" for app in client.apps().values()))
    resources = client.request("resources/list")["resources"]
    assert resources[0] == {"uri": "x://same", "name": "same", "future": 1}
    assert {resource["uri"]: read(client, resource["uri"]) for resource in resources} == {
        "x://same": "x://same of one",
        "x://one": "x://one of one",
        "mcpproxy://two/x://same": "x://same of two",
        "x://two": "x://two of two",
    }
    templates = [entry["uriTemplate"] for entry in client.request("resources/templates/list")["resourceTemplates"]]
    assert [read(client, template.format(id=7)) for template in templates] == ["t://7 of one", "t://7 of two"]
    prompts = client.request("prompts/list")["prompts"]
    assert prompts == [{"name": f"{name}__plan", "arguments": [{"name": "a"}]} for name in ("one", "two")]
    assert client.request("prompts/get", {"name": "two__plan"})["messages"][0]["content"]["text"] == "plan of two"
    for reference, expected in [
        ({"type": "ref/prompt", "name": "one__plan"}, ["one", "ref/prompt", "plan"]),
        ({"type": "ref/resource", "uri": templates[1]}, ["two", "ref/resource", "t://{id}"]),
    ]:
        params = {"ref": reference, "argument": {"name": "a", "value": ""}}
        assert client.request("completion/complete", params)["completion"]["values"] == expected


def test_a_link_in_a_result_is_read_from_its_server_and_an_unknown_uri_goes_to_none(rig):
    mocks = [rig.mock(name, ["give"], resources=[]) for name in ("one", "two")]
    with pytest.raises(RpcError, match="-32002"):
        read(rig.client, "made://up")
    with pytest.raises(RpcError, match="no prompt"):
        rig.client.request("prompts/get", {"name": "one__nothing"})
    assert not any(mock.received("resources/read") for mock in mocks)
    rig.client.use("two__give", {"result": {"content": [{"type": "resource_link", "uri": "made://up", "name": "n"}]}})
    assert read(rig.client, "made://up") == "made://up of two"


@pytest.mark.parametrize("era", ["legacy", "modern"])
def test_a_subscription_brings_updates_and_keeps_its_server_up_until_it_ends(either_rig, era):
    client = either_rig.client
    mock = either_rig.odd("app", ["tell"], era=era, resources=[{"uri": "x://1"}], settings={"idle_stop_seconds": 0.05})
    until(lambda: client.request("resources/list")["resources"])
    if client.era == "modern":
        listen = client.send("subscriptions/listen", {"notifications": {"resourceSubscriptions": ["x://1"]}})
    else:
        client.request("resources/subscribe", {"uri": "x://1"})
    until(lambda: "x://1" in str(mock.received("resources/subscribe") + mock.received("subscriptions/listen")))
    starts = len(mock.pids)
    client.use("app__tell", {"messages": [[UPDATED, {"uri": "x://1"}]]})
    mark = {"_meta": {f"{ENVELOPE}subscriptionId": listen}} if client.era == "modern" else {}
    assert client.notifications(UPDATED) == [{"uri": "x://1", **mark}] and len(mock.pids) == starts
    if client.era == "modern":
        client.notify("notifications/cancelled", {"requestId": listen})
    else:
        client.request("resources/unsubscribe", {"uri": "x://1"})
    until(lambda: not alive(mock.pids[-1]))
