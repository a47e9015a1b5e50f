"""One request to a server, to its end. A request that may have run is never sent again."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from functools import partial

import anyio
from mcp.shared.exceptions import ConnectionClosedError, MCPError

from mcpproxy.core.errors import (
    AppUnavailable,
    CallTimeout,
    NeedsAuthorization,
    OutcomeUnknown,
    ProxyError,
    UpstreamError,
)
from mcpproxy.core.types import Json
from mcpproxy.protocol import wire
from mcpproxy.protocol.client import ClientRefused
from mcpproxy.protocol.server_link import NotSent, ServerLink
from mcpproxy.upstream.relay import Call
from mcpproxy.upstream.server import Upstream
from mcpproxy.upstream.session import Session

MAX_INPUT_ROUNDS = 50
Guard = Callable[[], Awaitable[None]]
_CHECK_FIRST = "The call may have run, so check its effect before you repeat it."


async def send(
    upstream: Upstream,
    call: Call,
    method: str,
    params: Json,
    *,
    input_schema: Json | None = None,
    guard: Guard | None = None,
) -> Json:
    """The server's result, with secrets masked. `guard` may refuse at the last moment, after any restart."""
    try:
        return await _attempt(upstream, call, method, params, input_schema, guard)
    except NotSent:
        return await _attempt(upstream, call, method, params, input_schema, guard)


async def _attempt(
    upstream: Upstream, call: Call, method: str, params: Json, input_schema: Json | None, guard: Guard | None
) -> Json:
    session = await upstream.connected()
    connection, config = session.connection, upstream.config
    assert connection
    if upstream.relay.roots_missed:
        await upstream.relay.offer_roots(partial(connection.notify, "notifications/roots/list_changed"))
    if guard:
        await guard()
    if not session.usable:
        raise _not_sent(upstream, session, "")
    if method == "tools/call":
        call.state_is_new |= upstream.was_called and not session.tool_called
        upstream.was_called = session.tool_called = True
    session.called = True
    meta = {**call.caller.meta, "progressToken": call.token}
    if connection.modern and (call.caller.log_level or not call.caller.client.modern):
        meta[wire.LOG_LEVEL] = call.caller.log_level or "debug"
    session.requests += 1
    try:
        with call.time_limit(config.call_timeout_seconds):
            schema = input_schema if config.url else None
            result = await _converse(upstream, connection, call, method, {**params, "_meta": meta}, schema)
            _answered(upstream, session)
            result.pop("resultType", None)
            masked: Json = upstream.mask(wire.without_meta(result, wire.SERVER_INFO))
            return masked
    except Exception as error:
        failure = _failure(upstream, session, error)
        if call.has_answered and failure.ran == "no":
            failure = OutcomeUnknown(f"{failure.message} It had already asked for input. {_CHECK_FIRST}")
        raise failure from error
    finally:
        session.requests -= 1
        session.end_if_lost()
    raise CallTimeout(
        f"App '{config.name}' gave no answer or progress for {config.call_timeout_seconds:g} seconds "
        f"(call_timeout_seconds), and was told to cancel. {_CHECK_FIRST}"
    )


async def _converse(
    upstream: Upstream, connection: ServerLink, call: Call, method: str, params: Json, input_schema: Json | None
) -> Json:
    """Send the request, and again with the client's answers for as long as a modern server asks for input."""
    extra: Json = {}
    for _ in range(MAX_INPUT_ROUNDS):
        result = await connection.request(method, {**params, **extra}, input_schema)
        if result.get("resultType") != "input_required":
            return result
        answers, call.has_answered = {}, True
        for key, question in (result.get("inputRequests") or {}).items():
            answers[key] = await upstream.relay.ask(
                call.caller, [call], question["method"], question.get("params") or {}
            )
        if not answers:
            await anyio.sleep(0.25)
        extra = {"inputResponses": answers} if answers else {}
        if result.get("requestState") is not None:
            extra["requestState"] = result["requestState"]
    raise OutcomeUnknown(f"It asked for more input {MAX_INPUT_ROUNDS} times, which is the limit.")


def _answered(upstream: Upstream, session: Session) -> None:
    if session.usable:
        upstream.health.answered()


def _not_sent(upstream: Upstream, session: Session, reason: str) -> NotSent:
    session.lose()
    message = (
        session.error.message if session.error else f"App '{upstream.config.name}' did not take the call. {reason}"
    )
    return NotSent(message.strip(), stderr=session.report.stderr(upstream.services.masker.diagnostic))


def _failure(upstream: Upstream, session: Session, error: Exception) -> ProxyError:
    app, mask = f"App '{upstream.config.name}'", upstream.services.masker.diagnostic
    known = upstream.services.connector.translate(upstream.config, error)
    if isinstance(known, NotSent):
        return _not_sent(upstream, session, known.message)
    if isinstance(error, ConnectionClosedError) and isinstance(error.__context__, anyio.BrokenResourceError):
        return _not_sent(upstream, session, "It had stopped reading.")
    if isinstance(known, NeedsAuthorization):
        upstream.health.error = known
        return known
    if isinstance(known, OutcomeUnknown):
        return OutcomeUnknown(mask(f"{app} did not finish the call. {known.message} {_CHECK_FIRST}"))
    if known:
        upstream.health.error = AppUnavailable(mask(f"{app} is unavailable. {known.message}"), stderr="")
        return upstream.health.error
    if isinstance(error, ClientRefused):
        message = f"{app} needs an answer from the client, and got none: {error.message}"
        return UpstreamError(mask(message), code=error.code, data=None)
    if isinstance(error, MCPError) and not isinstance(error, ConnectionClosedError):
        _answered(upstream, session)
        message = mask(error.message)
        failure = UpstreamError(f"{app} answered with an error: {message}", code=error.code, data=mask(error.data))
        failure.server_message = message
        return failure
    cause = session.report.cause or f"broke off ({error})"
    return OutcomeUnknown(mask(f"{app} {cause} during the call. {_CHECK_FIRST}"), stderr=session.report.stderr(mask))
