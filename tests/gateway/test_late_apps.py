"""Apps that list their tools while a search is under way."""

import anyio

from mcpproxy.gateway.settings import Options
from mcpproxy.protocol.client import Client
from mcpproxy.runtime import open_runtime
from tests.support.memory import MemoryServer


class SlowServer(MemoryServer):
    def __init__(self, *tools):
        super().__init__(*tools)
        self.gate = anyio.Event()

    async def on_request(self, request_id, method, params):
        await self.gate.wait()
        return await super().on_request(request_id, method, params)


def test_an_app_that_gets_ready_during_a_search_is_searched_or_named(home):
    home.config["gateway"] = {"hub": False}
    for name in ("late", "later"):
        home.add(name, command="unused", start_timeout_seconds=120)

    async def main():
        servers = {name: SlowServer("send") for name in ("late", "later")}
        async with (
            open_runtime(home.paths, lambda server: servers[server.name]) as runtime,
            runtime.connect(Client("test"), Options()) as connection,
        ):
            connection.settings.refresh()
            await connection.context.await_catalogs(seconds=0)
            search, waiting = connection._searcher.search, list(servers)

            async def search_while_one_starts(*request):
                servers[name := waiting.pop(0)].gate.set()
                with anyio.fail_after(60):
                    while not connection.pool.servers[name].catalog:
                        await anyio.sleep(0.01)
                return await search(*request)

            connection._searcher.search = search_while_one_starts
            return await connection.selector.select({"tasks": ["late__send"]})

    reply = anyio.run(main)
    assert [tool["name"] for tool in reply["results"][0]["tools"]] == ["late__send"]
    assert "Not searched: later is still starting" in reply["note"]
