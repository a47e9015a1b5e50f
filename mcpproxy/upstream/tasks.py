"""Running a tool that requires an MCP task, so that to the client it is a call like any other."""

from __future__ import annotations

import anyio

from mcpproxy.core.types import Json, Tool
from mcpproxy.protocol import wire
from mcpproxy.protocol.rpc import RpcError
from mcpproxy.protocol.server_link import ServerLink
from mcpproxy.upstream.relay import ServerCall

# How long the server is asked to keep a task. Its result is fetched as soon as there is one.
KEEP_MILLISECONDS = 24 * 3600 * 1000
POLL_SECONDS = (0.1, 1.0, 10.0)
"""The shortest, the usual and the longest pause between two looks at a task's status."""
CANCEL_SECONDS = 1.0


def requires_task(link: ServerLink, tool: Tool | None) -> bool:
    execution = tool.definition.get("execution", {}) if tool else {}
    return not link.modern and execution.get("taskSupport") == "required"


async def run_as_task(link: ServerLink, call: ServerCall, params: Json) -> Json:
    """`tasks/result` waits for the end, and brings the task's questions meanwhile. Giving up cancels the task."""
    created = await link.request("tools/call", {**params, "task": {"ttl": KEEP_MILLISECONDS}})
    task = created.get("task")
    if not isinstance(task, dict) or "taskId" not in task:
        return created
    call.has_begun = True
    name = {"taskId": task["taskId"]}
    failure: Exception | None = None
    try:
        async with anyio.create_task_group() as group:
            group.start_soon(_follow, link, call, name, task)
            try:
                result = await link.request("tasks/result", name)
            except Exception as error:
                failure = error
            group.cancel_scope.cancel()
    except anyio.get_cancelled_exc_class():
        with anyio.move_on_after(CANCEL_SECONDS, shield=True):
            await _ask(link, "tasks/cancel", name)
        raise
    if failure:
        raise failure
    return wire.without_meta(result, wire.RELATED_TASK)


async def _follow(link: ServerLink, call: ServerCall, name: Json, task: Json) -> None:
    """Each change of status counts as progress, which the client is told of and which restarts the time limit."""
    shortest, usual, longest = POLL_SECONDS
    seen, changes = None, 0
    while task:
        if seen != (seen := [task.get(key) for key in ("status", "statusMessage", "lastUpdatedAt")]):
            changes += 1
            call.restart_clock()
            call.caller.progress({"progress": changes, "message": str(task.get("statusMessage") or task.get("status"))})
        asked = task.get("pollInterval")
        await anyio.sleep(min(max(asked / 1000, shortest), longest) if isinstance(asked, int | float) else usual)
        task = await _ask(link, "tasks/get", name)


async def _ask(link: ServerLink, method: str, name: Json) -> Json:
    """A failure here says nothing about the task, whose own end comes through `tasks/result`."""
    try:
        return await link.request(method, name)
    except RpcError:
        return {}
