"""The one call path: resolve, rules, inputs, hooks, consent, the server, hooks."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, field

import anyio

from mcpproxy.core.errors import (
    AppUnavailable,
    Blocked,
    CredentialsRejected,
    InvalidRequest,
    NeedsApproval,
    NeedsAuthorization,
    ProxyError,
    UpstreamError,
)
from mcpproxy.core.names import MAX_LISTED_NAME
from mcpproxy.core.types import Json, Tool, digest
from mcpproxy.gateway.consent import Consent
from mcpproxy.gateway.context import CATALOG_WAIT_SECONDS, Context
from mcpproxy.gateway.plan import run_plan
from mcpproxy.gateway.results import READ_RESULT, KeptResults, blocks_of, counted_bytes, with_notice, with_text
from mcpproxy.policy.arguments import check_inputs
from mcpproxy.protocol.client import Caller
from mcpproxy.upstream.sending import send
from mcpproxy.upstream.server import Upstream

REMEMBERED_FAILURES = 200
_SHAPE = 'Send {"name": "app__tool", "inputs": {…}}, or {"calls": [{"id", "name", "inputs"}]}.'


@dataclass
class Request:
    """One tool call of the client's, which may be a plan of several."""

    caller: Caller
    query_id: str | None = None
    notices: list[str] = field(default_factory=list)
    """Each becomes a last, separate block of the reply."""


class ToolUse:
    def __init__(self, context: Context, consent: Consent, on_link: Callable[[str, str], None]) -> None:
        self._context, self._consent, self._on_link = context, consent, on_link
        self._kept = KeptResults()
        self._failures: dict[str, int] = {}

    async def use(self, arguments: Json, caller: Caller, *, whole: bool = False) -> Json:
        """Answer use_tool. Failures are results too. With `whole`, nothing is cut."""
        query_id = arguments.get("query_id")
        request = Request(caller, query_id[:64] if isinstance(query_id, str) else None)
        limit = 0 if whole else self._context.settings.config.gateway.max_result_bytes
        try:
            _check_shape(arguments)
            if arguments.get("calls"):
                result = await self._plan(arguments["calls"], request, limit)
            else:
                result = await self.call(arguments["name"], arguments.get("inputs"), request)
                if arguments["name"] != READ_RESULT.full_name:
                    result = self._kept.cut(result, limit)
        except ProxyError as error:
            result = error.result()
        for notice in dict.fromkeys(request.notices):
            result = with_notice(result, notice)
        return result

    async def _plan(self, calls: object, request: Request, limit: int) -> Json:
        sizes: list[int] = []

        async def step(name: str, inputs: object) -> Json:
            result = await self.call(name, inputs, request)
            sizes.append(counted_bytes(result))
            return result

        return await run_plan(calls, step, shrink=lambda result: self._kept.cut(result, _share(limit, sizes)))

    async def call(self, name: str, inputs: object, request: Request) -> Json:
        """Run one tool, and log it."""
        settings = self._context.settings
        if name == READ_RESULT.full_name:
            return self._kept.read(check_inputs(READ_RESULT, inputs), settings.config.gateway.max_result_bytes)
        started, outcome, tool = time.perf_counter(), "cancelled", None
        try:
            settings.require()
            upstream, tool = await self._resolve(name, request.caller)
            try:
                result = await self._run(upstream, name, inputs, request)
            except NeedsAuthorization as error:
                # A page would end with the command, whose user is told what to run.
                if request.caller.client.terminal or isinstance(error, CredentialsRejected):
                    raise
                raise await upstream.services.connector.credentials.link(upstream.config, error) from error
            outcome = "tool_error" if result.get("isError") else "ok"
            return result
        except ProxyError as error:
            outcome = error.error
            if outcome == AppUnavailable.error:
                error.extra.setdefault("stderr", "")
            raise
        finally:
            self._count_failure(name, inputs, outcome, request)
            self._context.record(
                "call",
                query_id=request.query_id,
                tool=tool.full_name if tool else name[:200],
                server=tool.server if tool else name.partition("__")[0][:200],
                outcome=outcome,
                ms=round((time.perf_counter() - started) * 1000, 1),
                input_names=list(inputs) if isinstance(inputs, dict) else [],
                **({"inputs": inputs} if settings.config.gateway.log_inputs else {}),
            )

    async def _resolve(self, name: str, caller: Caller) -> tuple[Upstream, Tool | None]:
        """The server to ask, and the tool unless only a start can tell. An unknown name starts nothing."""
        context = self._context
        for upstream in self._servers_for(name):
            catalog = upstream.catalog
            if tool := (await context.visibility.of(upstream)).find(name):
                return upstream, tool
            if session := upstream.running:
                if session.connection:
                    # The server may have announced this tool a moment ago.
                    with anyio.move_on_after(CATALOG_WAIT_SECONDS):
                        await session.listed.wait()
                return upstream, None
            if catalog is None or not caller.client.capabilities.keys() <= set(catalog.declared):
                return upstream, None
        raise (await context.visibility.all()).unknown(name)

    def _servers_for(self, name: str) -> list[Upstream]:
        app, separator, _ = name.partition("__")
        servers = self._context.pool.servers
        if separator:
            found = [servers[app]] if app in servers else []
        else:
            # The short form of a name cuts into a very long server name.
            start = name[: MAX_LISTED_NAME - 9]
            found = [up for key, up in servers.items() if len(name) == MAX_LISTED_NAME and f"{key}_".startswith(start)]
        return [upstream for upstream in found if upstream.config.enabled]

    async def _visible(self, upstream: Upstream, name: str) -> Tool:
        current = self._context.pool.servers.get(upstream.config.name)
        if current and current is not upstream and current.config.enabled:
            raise AppUnavailable(f"The settings of '{current.config.name}' changed just now. Repeat the call.")
        tool = (await self._context.visibility.of(current)).find(name) if current else None
        if tool is None:
            raise (await self._context.visibility.all()).unknown(name)
        return tool

    async def _run(self, upstream: Upstream, name: str, given: object, request: Request) -> Json:
        settings, client = self._context.settings, request.caller.client.name
        # The server starts first, so that every check sees the tool as it is now and not as it was cached.
        async with upstream.use(request.caller) as call:
            tool = await self._visible(upstream, name)
            rules, hooks = settings.rules, settings.hooks
            inputs = await self._permit(tool, check_inputs(tool, given), request)

            async def guard() -> None:
                # A hook or a person may have taken long, and the server may have restarted.
                settings.refresh()
                now = await self._visible(upstream, name)
                stricter = settings.rules.needs_approval(now) and not rules.needs_approval(tool)
                if stricter or (now is not tool and now.definition != tool.definition):
                    raise Blocked(f"{tool.full_name} or its rules changed while the call waited. Repeat the call.")

            try:
                params = {"name": tool.name, "arguments": inputs}
                result = await send(upstream, call, "tools/call", params, input_schema=tool.input_schema, guard=guard)
            except UpstreamError as error:
                # An error holds the server's own words too, which a hook may be there to hold back.
                told = error.result()
                result = await hooks.after_call(tool, inputs, told, client, error.ran)
                if result == told:
                    raise
                return {**with_text(result), "isError": True}
            finally:
                if call.state_is_new:
                    request.notices.append(
                        f"Note: app '{tool.server}' was restarted before this call, so its state is new. "
                        "What earlier calls opened or held in memory is gone."
                    )
        result = with_text(await hooks.after_call(tool, inputs, result, client))
        for block in blocks_of(result):
            if isinstance(block, dict) and block.get("type") in ("resource_link", "resource"):
                target = block.get("resource", block)
                if isinstance(target, dict) and isinstance(target.get("uri"), str):
                    self._on_link(tool.server, target["uri"])
        return result

    async def _permit(self, tool: Tool, inputs: Json, request: Request) -> Json:
        """The inputs as hooks and the person have allowed them."""
        settings = self._context.settings
        reason = "A confirm rule covers this tool." if settings.rules.needs_approval(tool) else None

        def decided(decision: str, why: str) -> None:
            self._context.record(
                "decision", query_id=request.query_id, tool=tool.full_name, decision=decision, reason=why
            )

        try:
            decision = await settings.hooks.before_call(tool, inputs, request.caller.client.name)
            if decision.inputs is not inputs:
                inputs = check_inputs(tool, decision.inputs)
            if reason := decision.ask or reason:
                decided("approved", await self._consent.require(tool, inputs, reason, request.caller))
        except (Blocked, NeedsApproval) as error:
            decided(error.error, error.message)
            raise
        return inputs

    def _count_failure(self, name: str, inputs: object, outcome: str, request: Request) -> None:
        if outcome in ("ok", "cancelled", NeedsApproval.error, NeedsAuthorization.error):
            if self._failures and outcome == "ok":
                self._failures.pop(digest([name, inputs]), None)
            return
        key = digest([name, inputs])
        self._failures[key] = count = self._failures.pop(key, 0) + 1
        if len(self._failures) > REMEMBERED_FAILURES:
            del self._failures[next(iter(self._failures))]
        if count >= 3:
            request.notices.append(
                f"Note: this same call has now failed {count} times. Repeating it will not help: change the inputs, "
                "find another tool, or tell the user what is in the way."
            )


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
