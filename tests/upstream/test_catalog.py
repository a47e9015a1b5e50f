"""Listing tools, and the cache of what was listed."""

import dataclasses
import re

import mcp_types
import pytest

from mcpproxy.core.types import Tool
from mcpproxy.core.workspace import Workspace
from mcpproxy.stores.catalogs import Catalog, CatalogStore
from mcpproxy.stores.config.load import load_config
from mcpproxy.stores.config.model import ServerConfig
from tests.support.client import RawClient, body, until
from tests.support.home import MCPPROXY
from tests.support.rig import alive, failure, posix_only, works

ODD_NAMES = ["a.b", "a:b", "a__b", "_a", "a b/é", "n" * 128, "n" * 127 + "m"]
MALFORMED = [
    "echo",
    {"name": "any_of", "inputSchema": {"anyOf": [{"required": ["a"]}, {"required": ["b"]}]}},
    {"name": "int", "inputSchema": {"type": "int"}},
    {"name": "inner_int", "inputSchema": {"properties": {"a": {"type": "int"}, "b": True}, "required": True}},
    {"name": "no_schema", "description": 7, "annotations": {"title": 1, "readOnlyHint": "yes"}, "icons": [3, {}]},
    {"description": "no name"},
    None,
    {"name": "echo", "description": "again"},
]


def test_tools_on_every_page_are_counted_found_and_called(either_rig):
    either_rig.mock("app", [*(f"tool_{n}" for n in range(100)), "feed_zebra"], page=30, era="both")
    assert body(either_rig.client.use("app__feed_zebra"))["tool"] == "feed_zebra"
    assert either_rig.client.apps()["app"]["tool_count"] == 101
    assert either_rig.client.found("feed the zebra")[0] == "app__feed_zebra"


def test_two_tools_of_one_name_reach_their_own_servers_and_the_bare_name_lists_both(rig):
    for name in ("one", "two"):
        rig.mock(name, ["search"])
        assert body(rig.client.use(f"{name}__search"))["server"] == name
    assert failure(rig.client.use("search"), "unknown_tool", "no")["suggestions"] == ["one__search", "two__search"]


def test_odd_and_malformed_tools_are_listed_validly_under_stable_names_and_called_under_their_own(home):
    home.mock("s" * 48, ["echo"])
    home.mock("odd", ODD_NAMES)
    home.mock("bad", MALFORMED)
    searching = home.serve()
    until(lambda: all(app["tool_count"] for app in searching.apps().values()))
    client = home.serve("--no-gateway-tools")
    listing = client.request("tools/list")
    mcp_types.ListToolsResult.model_validate(listing, strict=True)
    names = [tool["name"] for tool in listing["tools"]]
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) for name in names)
    called = [body(client.call(name, {"a": 1}))["tool"] for name in names]
    assert called == ["echo", *ODD_NAMES, "echo", "any_of", "int", "inner_int", "no_schema"]

    assert [body(searching.use(name, {"a": 1}))["tool"] for name in names] == called
    assert [body(searching.use(f"odd__{name}"))["tool"] for name in ODD_NAMES] == ODD_NAMES
    detail = searching.apps()["bad"]["detail"]
    assert "number 6: it has no name" in detail and "number 8: an earlier one has the same name" in detail


@pytest.mark.parametrize("era", ["legacy", "modern"])
def test_a_changed_list_reaches_search_and_calls(rig, era):
    rig.mock("app", ["swap", "paint_fence"], era=era)
    for old, new in [("paint_fence", "mow_lawn"), ("mow_lawn", "wash_car"), ("wash_car", "paint_fence")]:
        rig.client.use("app__swap", {"tools": ["swap", new]})
        assert body(rig.client.use(f"app__{new}"))["tool"] == new
        assert rig.client.found(new.replace("_", " "))[0] == f"app__{new}"
        assert f"app__{old}" not in rig.client.found(old.replace("_", " "))
        assert "is gone" in failure(rig.client.use(f"app__{old}"), "unknown_tool", "no")["message"]


def test_a_tool_that_a_server_adds_as_it_starts_is_cached_too(rig):
    rig.odd("app", listing="late_addition")
    until(lambda: (app := rig.client.apps()["app"])["status"] == "idle" and app["tool_count"] == 2)
    assert rig.client.found("late")[0] == "app__late"


@pytest.mark.parametrize(("listing", "cause"), [("circular", "repeats a page"), ("endless", "limit of 20,000")])
def test_a_server_that_pages_for_ever_keeps_what_it_listed(rig, listing, cause):
    rig.odd("app", listing=listing)
    assert works(rig.client, "app")
    assert cause in rig.client.apps()["app"]["detail"]


def test_a_server_that_dies_between_pages_keeps_what_it_listed(rig):
    rig.odd("app", listing="dies_on_page_2")
    app = until(lambda: "code 4" in (app := rig.client.apps()["app"])["detail"] and app)
    assert app["tool_count"] == 1


@pytest.mark.parametrize(("listing", "cause"), [("error", "the database is locked"), ("silent", "tools/list did not")])
def test_a_failed_first_listing_is_named_and_not_cached_as_an_empty_catalog(rig, listing, cause):
    mock = rig.odd("app", listing=listing, settings={"start_timeout_seconds": 1.5})
    until(lambda: cause in rig.client.apps()["app"]["detail"])
    mock.respec(tools=["echo"])
    until(lambda: rig.client.apps()["app"]["tool_count"] == 1)


def test_a_server_that_announces_changes_without_pause_still_serves_and_stops(rig):
    mock = rig.odd("app", listing="restless", settings={"idle_stop_seconds": 0.5})
    assert works(rig.client, "app") and "app__echo" in rig.client.found("echo")
    until(lambda: not any(map(alive, mock.pids)))
    assert len(mock.received("tools/list")) < 30


def test_a_cached_catalog_is_refreshed_when_its_server_starts(rig):
    mock = rig.mock("app", ["echo", "old_tool"])
    until(lambda: rig.client.apps()["app"]["status"] == "idle" and not alive(mock.pids[0]))
    mock.respec(tools=["echo", "new_tool"])
    assert "app__old_tool" in rig.client.found("tool")
    failure(rig.client.use("app__old_tool"), "unknown_tool", "no")
    assert "app__new_tool" in rig.client.found("tool") and not mock.calls


def test_a_catalog_is_not_reused_for_another_command_environment_or_directory(home):
    def store_in(folder, place):
        return CatalogStore(home.paths, Workspace({"PLACE": place}, str(folder)))

    store, server = store_in(home.root, "here"), ServerConfig("app", "run", ("./db", "${PLACE}"))
    store.save(server, Catalog([Tool("app", {"name": "a"})]))
    assert store.load(dataclasses.replace(server, deny=("a",))).tools[0].full_name == "app__a"
    for change in (
        {"command": "other"},
        {"args": ()},
        {"env": {"A": "1"}},
        {"cwd": "user"},
        {"url": "http://localhost"},
    ):
        assert store.load(dataclasses.replace(server, **change)) is None
    assert store_in(home.root, "there").load(server) is None
    assert store_in(home.user, "here").load(server) is None


@posix_only
def test_a_deleted_working_directory_is_no_error(home, monkeypatch):
    monkeypatch.chdir(home.user)
    home.user.rmdir()
    assert CatalogStore(home.paths).load(ServerConfig("app", "run", ("./db",))) is None


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-9], lambda data: data.replace(b"echo", b"ecko"), lambda data: b"\xff"],
    ids=["empty", "cut", "altered", "binary"],
)
def test_a_damaged_cache_is_rebuilt(rig, damage):
    mock = rig.mock("app")
    server, store = load_config(rig.paths.config).servers["app"], CatalogStore(rig.paths)
    until(lambda: store.load(server) and not alive(mock.pids[0]))
    rig.clear()
    store.path(server).write_bytes(damage(store.path(server).read_bytes()))
    rig.add("app", **mock.entry)
    assert until(lambda: rig.client.found("echo")) == ["app__echo"]
    assert store.load(server).tools[0].name == "echo" and len(mock.pids) == 2


@posix_only
def test_a_full_disk_stops_no_call(home):
    mock = home.mock("app", ["echo", "crash"])
    lift = 'ulimit -S -f unlimited; exec "$@"'
    home.add("app", command="/bin/sh", args=["-c", lift, "sh", mock.entry["command"], *mock.entry["args"]])
    with RawClient(["/bin/sh", "-c", 'ulimit -S -f 0; exec "$@"', "sh", *MCPPROXY, "serve"], home.env) as client:
        assert works(client, "app") and "app__echo" in client.found("echo")
        failure(client.use("app__crash"), "outcome_unknown", "unknown")
        assert works(client, "app")
    assert not list(home.paths.cache.glob("catalogs/*"))


def test_the_handshake_and_the_list_and_a_call_load_no_model(home):
    home.mock("app", [f"tool_{number}" for number in range(2000)])
    home.env["PYTHONPROFILEIMPORTTIME"] = "1"
    client = home.serve()
    assert len(client.tool_names()) == 3
    assert body(client.use("app__tool_1999"))["tool"] == "tool_1999"
    assert "mcpproxy.serve.router" in client.stderr and "onnxruntime" not in client.stderr
