"""The tools part of MCP over stdio, without the SDK: that takes a second to import, and a run starts hundreds."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable

from benchmarks.rectool.sandbox.registry import ToolError

VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
METHOD_NOT_FOUND = -32601


def serve(name: str, definitions: list[dict], call: Callable[[str, dict], dict]) -> None:
    """`call` takes a tool's name and inputs, and gives the JSON for its result's text."""
    serve_results(name, definitions, lambda params: _result(call, params["name"], params.get("arguments") or {}))


def serve_results(name: str, definitions: list[dict], answer: Callable[[dict], dict]) -> None:
    """`answer` takes the params of a tools/call, and gives its whole result."""
    for line in sys.stdin.buffer:
        if reply := reply_to(json.loads(line), name, definitions, answer):
            print(json.dumps(reply), flush=True)


def reply_to(request: dict, name: str, definitions: list[dict], answer: Callable[[dict], dict]) -> dict | None:
    """None for a notification."""
    if "id" not in request:
        return None
    params = request.get("params") or {}
    match request["method"]:
        case "initialize":
            version = params["protocolVersion"] if params["protocolVersion"] in VERSIONS else VERSIONS[0]
            info = {"name": name, "version": "1"}
            reply = {"result": {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": info}}
        case "ping":
            reply = {"result": {}}
        case "tools/list":
            reply = {"result": {"tools": definitions}}
        case "tools/call":
            reply = {"result": answer(params)}
        case method:
            reply = {"error": {"code": METHOD_NOT_FOUND, "message": f"Method not found: {method}"}}
    return {"jsonrpc": "2.0", "id": request["id"], **reply}


def _result(call: Callable[[str, dict], dict], name: str, inputs: dict) -> dict:
    try:
        text, failed = json.dumps(call(name, inputs), separators=(",", ":")), False
    except ToolError as error:
        text, failed = str(error), True
    return {"content": [{"type": "text", "text": text}], "isError": failed}
