"""Each thing that protocol/ takes for granted about the SDK. After an upgrade, look here first."""

import ast
import importlib.util
import json
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import mcp_types
import pytest

from mcpproxy.core.errors import AppUnavailable
from mcpproxy.core.supervisor import supervised
from mcpproxy.protocol import eras, rpc, wire
from mcpproxy.protocol.http import connect_remote
from mcpproxy.protocol.network import NetworkSettings
from mcpproxy.protocol.peer import Peer
from mcpproxy.protocol.sdk_oauth import CarriedError, TokenFile
from tests.support.memory import Pipe


class Far:
    """The raw far end of a Peer, and the Peer's handler."""

    def __init__(self, pipe):
        self.pipe, self.seen = pipe, []

    def send(self, **message):
        self.pipe.post(wire.encode({"jsonrpc": "2.0", **message}))

    async def receive(self):
        return json.loads(await self.pipe.read())

    async def on_request(self, request_id, method, params):
        self.seen.append(method)
        if method == "refuse":
            raise rpc.RpcError(-5, "no", {"why": 1})
        if method == "slow":
            await anyio.sleep(0.05)
            self.seen.append("slow ended")
        if method == "hang":
            try:
                await anyio.sleep_forever()
            finally:
                self.seen.append("cancelled")
        return {"id": request_id, **params}

    def on_notification(self, method, params):
        self.seen.append(method)


@asynccontextmanager
async def linked(**options):
    near, far = Pipe.pair()
    far = Far(far)
    peer = Peer(near.streams(), on_end=lambda: far.seen.append("end"), **options)
    with anyio.fail_after(30):
        async with anyio.create_task_group() as tasks:
            await tasks.start(peer.run, far)
            yield peer, far, tasks
            tasks.cancel_scope.cancel()


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.mark.anyio
async def test_unknown_fields_and_errors_pass_whole_and_a_notification_precedes_its_result():
    async with linked() as (peer, far, tasks):
        far.send(id="a", method="odd", params={"new": [None]})
        assert (await far.receive())["result"] == {"id": "a", "new": [None]}
        far.send(id=2, method="refuse")
        assert (await far.receive())["error"] == {"code": -5, "message": "no", "data": {"why": 1}}

        async def answer():
            number = (await far.receive())["id"]
            far.send(method="notifications/progress", params={"progressToken": "p1", "progress": 1})
            far.send(id=number, result={"content": "not a list"})
            far.send(id=(await far.receive())["id"], error={"code": rpc.CONNECTION_CLOSED, "message": "mine"})

        tasks.start_soon(answer)
        assert await peer.request("tools/call", {}) == {"content": "not a list"}
        assert far.seen[-1] == "notifications/progress"
        with pytest.raises(rpc.RpcError, match="mine") as refusal:
            await peer.request("tools/call", {})
        assert not isinstance(refusal.value, rpc.PeerClosed)


@pytest.mark.anyio
async def test_the_end_is_reported_before_an_open_request_fails():
    async with linked() as (peer, far, tasks):

        async def die():
            await far.receive()
            far.pipe.close()

        tasks.start_soon(die)
        with pytest.raises(rpc.PeerClosed) as closed:
            await peer.request("tools/call", {})
        assert far.seen == ["end"] and not isinstance(closed.value, rpc.WriteFailed)


@pytest.mark.anyio
async def test_a_failed_write_can_be_told_from_a_lost_answer():
    async def broken(line):
        raise anyio.BrokenResourceError

    channel = wire.LineChannel(anyio.sleep_forever, broken)
    peer = Peer((channel, channel))
    async with supervised() as supervisor:
        supervisor.start(peer.run, Far(None))
        await anyio.wait_all_tasks_blocked()
        with pytest.raises(rpc.WriteFailed):
            await peer.request("tools/call", {})


@pytest.mark.anyio
async def test_cancellation_passes_both_ways_unless_the_request_must_not_be_cancelled():
    async with linked() as (peer, far, _):
        for method, cancellable in (("initialize", False), ("tools/call", True)):
            with anyio.move_on_after(0.02):
                await peer.request(method, {}, cancellable=cancellable)
        sent = [(await far.receive())["method"] for _ in range(3)]
        assert sent == ["initialize", "tools/call", "notifications/cancelled"]
        far.send(id=1, method="hang")
        await anyio.wait_all_tasks_blocked()
        far.send(method="notifications/cancelled", params={"requestId": 1})
        far.send(id=2, method="ping")
        assert (await far.receive())["id"] == 2
        await anyio.wait_all_tasks_blocked()
        assert "cancelled" in far.seen


@pytest.mark.anyio
async def test_a_request_named_in_order_ends_before_the_next_begins():
    async with linked(in_order=frozenset({"slow"})) as (_, far, _):
        far.send(id=1, method="slow")
        far.send(id=2, method="next")
        await far.receive(), await far.receive()
        assert far.seen == ["slow", "slow ended", "next"]


def test_error_codes_versions_envelope_and_headers():
    for name in ("INVALID_REQUEST", "METHOD_NOT_FOUND", "INVALID_PARAMS", "INTERNAL_ERROR", "CONNECTION_CLOSED"):
        assert getattr(rpc, name) == getattr(mcp_types, name)
    assert (eras.LATEST_LEGACY, eras.MODERN_VERSIONS) == ("2025-11-25", ("2026-07-28",))
    meta = {wire.PROTOCOL_VERSION: eras.LATEST_MODERN, wire.CLIENT_CAPABILITIES: {"roots": {}}}
    assert eras.read_envelope("tools/list", {"_meta": meta}) == eras.Envelope(eras.LATEST_MODERN, None, {"roots": {}})
    with pytest.raises(rpc.RpcError) as refusal:
        eras.read_envelope("tools/list", {"_meta": {**meta, wire.PROTOCOL_VERSION: "2099-01-01"}})
    assert refusal.value.code == rpc.UNSUPPORTED_PROTOCOL_VERSION
    schema = {"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}}
    headers = eras.modern_headers("tools/call", {"name": "go", "arguments": {"region": "eu"}}, schema)
    assert {name.lower(): value for name, value in headers.items()} == {
        "mcp-protocol-version": eras.LATEST_MODERN,
        "mcp-method": "tools/call",
        "mcp-name": "go",
        "mcp-param-region": "eu",
    }


@pytest.mark.anyio
async def test_a_carried_error_fails_one_http_request_and_leaves_the_connection_open():
    import httpx2

    class Refuses(httpx2.Auth):
        def auth_flow(self, request):
            raise CarriedError(AppUnavailable("ours"))

    # The refusal comes before anything is sent.
    async with connect_remote("http://127.0.0.1:9/mcp", {}, Refuses(), NetworkSettings({}), sse=False) as streams:
        peer = Peer(streams)
        async with anyio.create_task_group() as tasks:
            await tasks.start(peer.run, Far(None))
            for _ in range(2):
                with pytest.raises(CarriedError, match="ours"):
                    await peer.request("tools/list", {})
            tasks.cancel_scope.cancel()


@pytest.mark.anyio
async def test_the_token_file_keeps_its_name_and_an_account_starts_logged_out(tmp_path):
    tokens = TokenFile(tmp_path, "k" * 64, lambda name, value: None)
    account = tokens.account("app", "http://127.0.0.1:9/mcp", NetworkSettings({}))
    assert (await account.status()).state == "not_authorized"
    assert (tmp_path / "oauth.sqlite3").exists()


def test_the_windows_helpers_are_still_there():
    source = Path(importlib.util.find_spec("mcp.os.win32.utilities").origin).read_text(encoding="utf-8")
    functions = {
        node.name: [argument.arg for argument in node.args.args]
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    }
    assert functions["create_windows_process"][:5] == ["command", "args", "env", "errlog", "cwd"]
    assert {"terminate_windows_process_tree", "rebind_std_handle_to_fd"} <= functions.keys()
