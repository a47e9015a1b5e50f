"""`expose` lists a real tool beside the three, and with it an MCP App's view keeps working."""

import json
import os
import shutil
from pathlib import Path

import anyio
import pytest

from mcpproxy.protocol.client import UI_EXTENSION
from mcpproxy.protocol.rpc import RpcError
from mcpproxy.runtime import open_runtime
from mcpproxy.stores.client_rules import CALL_ID
from tests.conftest import CACHE
from tests.support.client import body
from tests.support.helpers import error, tool
from tests.support.memory import MemoryServer, window

THREE = ["select_tools", "use_tool", "list_apps"]
VIEW_TYPE = "text/html;profile=mcp-app"
SHOWS_VIEWS = {"extensions": {UI_EXTENSION: {"mimeTypes": [VIEW_TYPE]}}}


@pytest.mark.parametrize("era", ["legacy", "modern"])
def test_a_server_built_on_the_apps_sdk_works_for_its_view_and_not_for_the_model(home, era):
    if not (CACHE / "apps/node_modules").is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the MCP Apps SDK is not installed: run ./test.sh")
    script = Path(__file__).parent.parent / "support/cart_app.mjs"
    home.config["gateway"] = {"expose": ["shop__show_cart"]}
    home.add("shop", command=shutil.which("node"), args=[str(script), str(CACHE / "apps")])
    host = home.serve(era=era, capabilities=SHOWS_VIEWS)
    assert body(host.use("shop__show_cart")) == {"items": 0, "views": [VIEW_TYPE]}

    listed = {entry["name"]: entry["_meta"].get("ui", {}) for entry in host.request("tools/list")["tools"]}
    assert [name for name, ui in listed.items() if ui.get("visibility") != ["app"]] == [*THREE, "shop__show_cart"]
    [view] = host.request("resources/read", {"uri": listed["shop__show_cart"]["resourceUri"]})["contents"]
    assert (view["text"], view["mimeType"], view["_meta"]["ui"]) == (
        "<h1>Cart</h1>",
        VIEW_TYPE,
        {"prefersBorder": True},
    )
    assert {"add_item", "shop__add_item"} <= listed.keys()
    assert [body(host.call(name))["items"] for name in ("add_item", "shop__add_item")] == [1, 2]

    assert "add_item" not in json.dumps(
        [host.select("add an item to the cart"), host.call("list_apps", {"app": "shop"})]
    )
    assert {error(host.use(name)) for name in ("add_item", "shop__add_item")} == {"unknown_tool"}
    plan = host.call("use_tool", {"calls": [{"id": "a", "name": "shop__add_item"}]})
    assert "unknown_tool" in json.dumps(plan)
    assert body(host.call("shop__show_cart"))["items"] == 2


class AppServer(MemoryServer):
    """It has a view that it does not list as a resource."""

    def __init__(self, name):
        view = {"ui": {"resourceUri": "ui://view"}, "ui/resourceUri": "ui://view"}
        asks = {"anthropic/requiresUserInteraction": True}
        marks = {"show": view, "poll": {"ui": {"visibility": ["app"]}}, "plan": {"ui": {"visibility": ["model"]}}}
        super().__init__(*({**tool(key), "_meta": meta} for key, meta in (marks | {"pay": asks}).items()))
        self.name = name

    async def on_request(self, request_id, method, params):
        if method == "resources/read":
            return {"contents": [{"uri": params["uri"], "text": f"{params['uri']} of {self.name}"}]}
        return await super().on_request(request_id, method, params)


@pytest.fixture
def session(home):
    """Runs `steps(client, servers)` on a connection to the apps a and b."""

    def run(steps, capabilities=SHOWS_VIEWS, **gateway):
        servers = {name: AppServer(name) for name in "ab"}
        home.config["gateway"] = gateway
        for name in servers:
            home.add(name, command="unused")

        async def main():
            async with (
                open_runtime(home.paths, lambda server: servers[server.name]) as runtime,
                window(runtime, capabilities=capabilities) as client,
            ):
                await steps(client, servers)

        anyio.run(main)

    return run


async def listed(client):
    return {entry["name"]: entry for entry in (await client.link.request("tools/list", {}))["tools"]}


async def read(client, uri):
    return (await client.link.request("resources/read", {"uri": uri}))["contents"][0]["text"]


def test_an_exposed_tool_is_listed_whole_and_other_tools_cannot_be_called_directly(session):
    async def steps(client, servers):
        assert body(await client.call("a__show", {"n": 1})) == {"n": 1}
        tools = await listed(client)
        assert list(tools) == [*THREE, "a__show"] and tools["a__show"] == {**servers["a"].tools[0], "name": "a__show"}
        for name in ("a__plan", "a__poll", "poll", "show", "b__show"):
            assert error(await client.call(name, {})) == "unknown_tool"
        assert len(servers["a"].calls) == 1

    session(steps, capabilities={}, expose=["a__show", "a__poll"])


def test_a_view_calls_only_its_own_apps_tools_and_under_the_rules(session):
    async def steps(client, servers):
        assert list(await listed(client))[3:] == ["a__show", "b__plan", "a__poll", "show", "pay", "poll"]
        outcomes = [error(await client.call(name, {})) for name in ("poll", "pay", "plan", "b__poll")]
        assert outcomes == ["needs_approval", "needs_approval", "unknown_tool", "unknown_tool"]
        assert not (await client.call("show", {})).get("isError")
        assert ([call["name"] for call in servers["a"].calls], servers["b"].calls) == (["show"], [])

    session(steps, expose=["a__show", "b__plan"], confirm=["*__poll"])


def test_two_apps_with_the_same_view_and_tool_names_are_kept_apart(session):
    async def steps(client, servers):
        tools = await listed(client)
        views = [await read(client, tools[f"{name}__show"]["_meta"]["ui"]["resourceUri"]) for name in "ab"]
        assert views == ["ui://view of a", "ui://view of b"]
        assert tools["b__show"]["_meta"]["ui/resourceUri"] == "ui://mcpproxy/b/view"
        assert error(await client.call("poll", {})) == "invalid_request"
        await client.call("b__show", {})
        await client.call("poll", {})
        assert ([call["name"] for call in servers["b"].calls], servers["a"].calls) == (["show", "poll"], [])

    session(steps, expose=["*__show"])


def test_a_denied_tool_takes_its_view_and_the_views_calls_with_it(session):
    async def steps(client, servers):
        assert list(await listed(client)) == THREE
        assert error(await client.call("poll", {})) == "unknown_tool"
        with pytest.raises(RpcError, match="No app has"):
            await read(client, "ui://view")

    session(steps, expose=["*__show"], deny=["*__show"])


def test_claude_code_has_asked_already_for_a_listed_tool_that_always_asks(session):
    async def steps(client, servers):
        async def call(name, arguments):
            params = {"name": name, "arguments": arguments, "_meta": {CALL_ID: "call-1"}}
            return await client.link.request("tools/call", params)

        assert error(await call("use_tool", {"name": "a__pay"})) == "needs_approval"
        assert error(await client.call("a__pay", {})) == "needs_approval"
        assert body(await call("a__pay", {"n": 1})) == {"n": 1}

    session(steps, capabilities={}, expose=["a__pay"])
