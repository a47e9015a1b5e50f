"""The real Claude Code, kept running for many conversations, and the size of what it sends to its model."""

from __future__ import annotations

import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.cost.jobs import Play
from benchmarks.cost.loopback import Conversation, Loopback
from mcpproxy.core.types import compact

STOP_SECONDS = 60


class ClaudeCode:
    """One process, whose model is the loopback server."""

    def __init__(self, process: subprocess.Popen, loopback: Loopback) -> None:
        self._process, self._loopback = process, loopback

    def converse(self, request: str, play: Play) -> Conversation:
        """Play one conversation from a cleared context."""
        self._say("/clear")
        self._loopback.conversation = conversation = Conversation(play)
        self._say(request)
        self._loopback.conversation = None
        if conversation.failure:
            raise conversation.failure
        return conversation

    def _say(self, text: str) -> None:
        self._process.stdin.write(json.dumps({"type": "user", "message": {"role": "user", "content": text}}) + "\n")
        self._process.stdin.flush()
        for event in map(json.loads, self._process.stdout):
            if event["type"] == "result":
                if event.get("is_error"):
                    raise RuntimeError(f"Claude Code failed: {event.get('result')}")
                return
        raise RuntimeError("Claude Code has stopped.")


@contextmanager
def running(program: str, folder: Path, servers: dict, loopback: Loopback, *, search: bool) -> Iterator[ClaudeCode]:
    """It works in `folder`/work with a home of its own, and may call every tool of `servers` unasked."""
    config = folder / "servers.json"
    config.write_text(json.dumps({"mcpServers": servers}), encoding="utf-8")
    (folder / "user").mkdir(exist_ok=True)
    env = {
        "HOME": str(folder / "user"),
        "PATH": os.environ["PATH"],
        "ANTHROPIC_BASE_URL": loopback.url,
        "ANTHROPIC_API_KEY": "scripted",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_AUTO_COMPACT": "1",
        "ENABLE_TOOL_SEARCH": str(search).lower(),
        "MCP_TIMEOUT": "300000",
    }
    argv = [program, "-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]
    argv += ["--mcp-config", str(config), "--strict-mcp-config"]
    argv += ["--allowedTools", ",".join(["ToolSearch", *(f"mcp__{name}" for name in servers)])]
    pipe = subprocess.PIPE
    with subprocess.Popen(argv, stdin=pipe, stdout=pipe, cwd=folder / "work", env=env, encoding="utf-8") as process:
        try:
            yield ClaudeCode(process, loopback)
            process.communicate(timeout=STOP_SECONDS)
        finally:
            process.terminate()


def request_bytes(request: dict) -> int:
    """The part of a request that the model reads, as compact JSON."""
    return len(compact(_without_cache_marks([request.get(key) for key in ("system", "tools", "messages")])).encode())


def _without_cache_marks(value: object) -> object:
    if isinstance(value, dict):
        return {key: _without_cache_marks(item) for key, item in value.items() if key != "cache_control"}
    return [_without_cache_marks(item) for item in value] if isinstance(value, list) else value
