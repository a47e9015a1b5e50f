"""The three ways in which an agent meets the sandbox, each over real stdio MCP."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import anyio
import tomlkit
from mcp import Client, StdioServerParameters
from mcp.shared.exceptions import ConnectionClosedError, MCPError

from benchmarks.rectool.errors import BenchmarkError
from benchmarks.rectool.sandbox.tools import SERVERS
from mcpproxy.core.paths import Paths
from mcpproxy.core.types import text_block

MODES = {"direct": "all tools listed", "proxy": "proxy", "crowded": "proxy + 2,000 tools"}
ROOT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Connection:
    tools: list[dict]
    """The definitions that a client would show its model."""
    call: Callable[[str, dict], Awaitable[dict]]
    """Returns a tool result as wire JSON; a protocol error becomes an error result."""
    proxied: bool

    def lists(self, name: str) -> bool:
        return any(tool["name"] == name for tool in self.tools)


@asynccontextmanager
async def direct(seed: int) -> AsyncIterator[Connection]:
    """Every sandbox server, with its tools listed under their full names."""
    routes, tools = {}, []

    async def call(name: str, inputs: dict) -> dict:
        return await _call(*routes[name], inputs) if name in routes else _failure(f"There is no tool {name}.")

    async with AsyncExitStack() as stack:
        for server in SERVERS:
            client = await stack.enter_async_context(_client(_module("server", server, seed), {}))
            for tool in await _definitions(client):
                routes[f"{server}__{tool['name']}"] = client, tool["name"]
                tools.append(tool | {"name": f"{server}__{tool['name']}"})
        yield Connection(tools, call, proxied=False)


@asynccontextmanager
async def proxy(
    home: Path, seed: int, others: dict[str, list[dict]] | None = None, models: Path | None = None
) -> AsyncIterator[Connection]:
    """`mcpproxy serve` in front of the sandbox and `others`, fully indexed. `home` keeps the index between runs."""
    _write_config(home, seed, others or {})
    env = {"MCPPROXY_HOME": str(home.resolve()), "MCPPROXY_MODELS": str((models or Paths.find().models).resolve())}
    command = [sys.executable, "-m", "mcpproxy", "index"]
    indexed = await anyio.run_process(command, env=os.environ | env, cwd=ROOT, check=False)
    if indexed.returncode:
        raise BenchmarkError(f"mcpproxy index failed: {(indexed.stdout + indexed.stderr).decode(errors='replace')}")
    async with _client(["-m", "mcpproxy", "serve"], env) as client:
        yield Connection(await _definitions(client), lambda name, inputs: _call(client, name, inputs), proxied=True)


def text_of(result: dict) -> str:
    return "\n".join(block.get("text", "") for block in result.get("content", ()))


def payload_of(result: dict) -> dict:
    """The JSON object in a result's first block, or an empty one."""
    try:
        value = json.loads(result["content"][0]["text"])
    except (LookupError, ValueError):
        return {}
    return value if isinstance(value, dict) else {}


def _write_config(home: Path, seed: int, others: dict[str, list[dict]]) -> None:
    (home / "others").mkdir(parents=True, exist_ok=True)
    arguments = {server: _module("server", server, seed) for server in SERVERS}
    for server, tools in others.items():
        path = (home / "others" / f"{server}.json").resolve()
        path.write_text(json.dumps(tools), encoding="utf-8")
        arguments[server] = _module("bystander", path)
    # In name order, so that the sandbox isn't first among the apps that select_tools names.
    servers = {
        name: {"command": sys.executable, "args": arguments[name], "cwd": str(ROOT)} for name in sorted(arguments)
    }
    (home / "config.toml").write_text(tomlkit.dumps({"version": 1, "servers": servers}), encoding="utf-8")


def _module(name: str, *arguments: object) -> list[str]:
    return ["-m", f"benchmarks.rectool.sandbox.{name}", *map(str, arguments)]


def _client(arguments: list[str], env: dict[str, str]) -> Client:
    parameters = StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ) | env, cwd=ROOT)
    return Client(parameters, validate_tool_results=False)


async def _definitions(client: Client) -> list[dict]:
    return [_wire(tool) for tool in (await client.list_tools()).tools]


async def _call(client: Client, name: str, inputs: dict) -> dict:
    try:
        return _wire(await client.call_tool(name, inputs))
    except ConnectionClosedError as error:
        raise BenchmarkError(f"The server of {name} has stopped. Run the command again; a run resumes.") from error
    except MCPError as error:
        return _failure(str(error))


def _wire(model) -> dict:
    return model.model_dump(by_alias=True, mode="json", exclude_none=True)


def _failure(text: str) -> dict:
    return {"content": [text_block(text)], "isError": True}
