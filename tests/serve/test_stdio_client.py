"""The order of what is written to the client."""

import asyncio
import json
import threading

import anyio

from mcpproxy.protocol import wire
from mcpproxy.serve.stdio_client import StdioClient


class Pipe:
    backlog = 0

    def __init__(self, *requests):
        self.written = []
        self._unread = [wire.encode({"jsonrpc": "2.0", **request}) for request in requests]

    async def read(self):
        return self._unread.pop(0) if self._unread else await anyio.sleep_forever()

    async def write(self, line):
        self.post(line)

    def post(self, line):
        self.written.append(json.loads(line))


def test_nothing_overtakes_a_large_notification_that_is_being_encoded(monkeypatch):
    pipe = Pipe({"id": 1, "method": "tools/call"})
    encode, may_encode = wire.encode, threading.Event()

    def encode_when_told(message):
        assert "data" not in message.get("params", {}) or may_encode.wait(30)
        return encode(message)

    monkeypatch.setattr(wire, "encode", encode_when_told)

    async def main():
        client = StdioClient(pipe)

        class Handler:
            async def on_request(self, request_id, method, params):
                client.post("notifications/message", {"data": list(range(10_000))})
                client.post("notifications/progress", {"progress": 1})
                asyncio.get_running_loop().call_later(0.05, may_encode.set)
                return {"content": []}

        with anyio.fail_after(60):
            async with anyio.create_task_group() as tasks:
                await tasks.start(client.peer.run, Handler())
                while len(pipe.written) < 3:
                    await anyio.sleep(0.01)
                tasks.cancel_scope.cancel()

    anyio.run(main)
    order = [message.get("id") or message["method"] for message in pipe.written]
    assert order == ["notifications/message", "notifications/progress", 1]
