"""An error without an id reaches a request only when it is certainly that request's."""

import pytest
from mcp_types import ErrorData, JSONRPCError, JSONRPCNotification, JSONRPCRequest, JSONRPCResponse

from mcpproxy.protocol.open_requests import OpenRequests


@pytest.mark.parametrize(
    ("story", "failed"),
    [
        ("ask:1 error", [1]),
        ("error ask:1", []),
        ("listen:9 ask:1 error", [1]),
        ("ask:1 ask:2 error", []),
        ("ask:1 ask:2 error ask:3 answer:1", [2]),
        ("ask:1 ask:2 error error", [1, 2]),
        ("ask:1 ask:2 error cancel:1", []),
        ("notify ask:1 error", []),
        ("notify ask:1 error error", [1]),
        ("notify ask:1 answer:1 ask:2 error", [2]),
    ],
)
def test_whose_error_it_is(story, failed):
    requests, found = OpenRequests(), []
    for step in story.split():
        verb, _, number = step.partition(":")
        common = {"jsonrpc": "2.0", "id": int(number) if number else None}
        if verb in ("ask", "listen"):
            requests.sent(JSONRPCRequest(**common, method="tools/call" if verb == "ask" else "subscriptions/listen"))
        elif verb in ("notify", "cancel"):
            method = "notifications/cancelled" if number else "notifications/initialized"
            requests.sent(JSONRPCNotification(jsonrpc="2.0", method=method, params={"requestId": common["id"]}))
        elif verb == "answer":
            found += requests.received(JSONRPCResponse(**common, result={}))
        else:
            found += requests.received(JSONRPCError(**common, error=ErrorData(code=-32700, message="bad")))
    assert [error.id for error in found] == failed
