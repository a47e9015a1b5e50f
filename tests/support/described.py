"""Apps that say things of themselves, behind a proxy in the test's own event loop."""

import json
from contextlib import asynccontextmanager

from mcpproxy.runtime import open_runtime
from tests.support.memory import MemoryServer, window


class DescribedServer(MemoryServer):
    def __init__(self, *tools, instructions="", title=""):
        super().__init__(*tools)
        self.said = {"instructions": instructions, "serverInfo": {"name": "n", "version": "1", "title": title}}

    async def on_request(self, request_id, method, params):
        result = await super().on_request(request_id, method, params)
        return result | self.said if method in ("initialize", "server/discover") else result


@asynccontextmanager
async def proxy(home, servers):
    for name in servers:
        home.config["servers"].setdefault(name, {})["command"] = name
    home.config.setdefault("gateway", {})["hub"] = False
    home.save()
    async with open_runtime(home.paths, lambda config: servers[config.name]) as runtime, window(runtime) as client:
        yield client


async def select(client, *tasks, **options):
    result = await client.call("select_tools", {"tasks": list(tasks), **options})
    return json.loads(result["content"][0]["text"])
