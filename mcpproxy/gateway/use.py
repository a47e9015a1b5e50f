"""use_tool: one call or a plan, with large results cut and the proxy's notices added."""

from __future__ import annotations

from mcpproxy.core.errors import InvalidRequest, ProxyError
from mcpproxy.core.types import Json
from mcpproxy.gateway.call import CallPath, ToolRequest
from mcpproxy.gateway.context import Context
from mcpproxy.gateway.plan import run_plan
from mcpproxy.gateway.results import READ_RESULT, KeptResults, counted_bytes, with_notice
from mcpproxy.policy.arguments import check_inputs
from mcpproxy.protocol.client import Caller

_SHAPE = 'Send {"name": "app__tool", "inputs": {…}}, or {"calls": [{"id", "name", "inputs"}]}.'


class ToolUse:
    """Answers use_tool for one connection, and keeps the rest of the results that it has cut."""

    def __init__(self, context: Context, path: CallPath) -> None:
        self._context, self._path = context, path
        self._kept = KeptResults()

    async def use(self, arguments: Json, caller: Caller, *, whole: bool = False) -> Json:
        """Failures are results too. With `whole`, nothing is cut."""
        query_id = arguments.get("query_id")
        request = ToolRequest(caller, query_id[:64] if isinstance(query_id, str) else None)
        limit = 0 if whole else self._context.settings.config.gateway.max_result_bytes
        try:
            _check_shape(arguments)
            if arguments.get("calls"):
                result = await self._plan(arguments["calls"], request, limit)
            else:
                result = await self._call(arguments["name"], arguments.get("inputs"), request)
                if arguments["name"] != READ_RESULT.full_name:
                    result = self._kept.cut(result, limit)
        except ProxyError as error:
            result = error.result()
        for notice in dict.fromkeys(request.notices):
            result = with_notice(result, notice)
        return result

    async def _plan(self, calls: object, request: ToolRequest, limit: int) -> Json:
        sizes: list[int] = []

        async def step(name: str, inputs: object) -> Json:
            result = await self._call(name, inputs, request)
            sizes.append(counted_bytes(result))
            return result

        return await run_plan(calls, step, shrink=lambda result: self._kept.cut(result, _share(limit, sizes)))

    async def _call(self, name: str, inputs: object, request: ToolRequest) -> Json:
        if name == READ_RESULT.full_name:
            limit = self._context.settings.config.gateway.max_result_bytes
            return self._kept.read(check_inputs(READ_RESULT, inputs), limit)
        return await self._path.run(name, inputs, request)


def _share(limit: int, sizes: list[int]) -> int:
    """How much one step may show. What the small ones leave of `limit` is split among the large ones."""
    left = limit
    for done, size in enumerate(sorted(sizes) if limit else ()):
        if size > (share := left // (len(sizes) - done)):
            return max(share, 1)
        left -= size
    return limit


def _check_shape(arguments: Json) -> None:
    if extra := arguments.keys() - {"name", "inputs", "calls", "query_id"}:
        # Running without what was meant as an input could do something else than was asked.
        raise InvalidRequest(f"use_tool has no '{min(extra)[:100]}': a tool's own values go in `inputs`. {_SHAPE}")
    if arguments.get("calls"):
        if arguments.get("name") or arguments.get("inputs"):
            raise InvalidRequest(f"Give `name` and `inputs`, or `calls`, and not both. {_SHAPE}")
    elif not isinstance(arguments.get("name"), str) or not arguments["name"]:
        raise InvalidRequest(f"There is no tool name and no call. {_SHAPE}")
