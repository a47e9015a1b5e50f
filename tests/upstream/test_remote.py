"""Remote servers: finding the transport, and every way in which a host or a session goes away."""

import json

import pytest

from tests.support.client import body, until
from tests.support.http_mock import HttpMock
from tests.support.rig import failure, says_state_is_new, start, works

each_transport = pytest.mark.parametrize("path", ["/mcp", "/sse"])


def rpc_error(code, message):
    return json.dumps({"jsonrpc": "2.0", "id": None, "error": {"code": code, "message": message}})


@pytest.fixture
def host():
    host = HttpMock()
    yield host
    host.release.set()
    host.stop()


@pytest.mark.parametrize("path", ["/mcp", "/sse", "/moved"])
def test_the_transport_is_found_from_a_bare_url_and_every_request_has_the_headers(either_rig, host, path):
    either_rig.add("app", url=host.url(path + "?key=${TRANSIT_WORD}"), headers={"X-Key": "${TRANSIT_WORD}"})
    assert works(either_rig.client, "app")
    assert {request["headers"]["X-Key"] for request in host.requests} == {"expanded"}
    assert host.requests[0]["query"] == "key=expanded"


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer old"}])
def test_a_401_is_reported_as_a_needed_login(rig, host, headers):
    host.refusal = (401, "", {"WWW-Authenticate": "Bearer"})
    rig.add("locked", url=host.url("/mcp"), headers=headers)
    app = until(lambda: (app := rig.client.apps()["locked"])["status"] != "starting" and app)
    assert (app["status"], app["connected"]) == ("needs_authorization", False) and "Login needed" in app["detail"]


@pytest.mark.parametrize("transport", ["auto", "sse"])
@pytest.mark.parametrize(
    ("refusal", "cause"),
    [
        ((404,), "HTTP 404"),
        ((403,), "HTTP 403"),
        ((503, "<html>"), "HTTP 503"),
        ((200, "<html>", {"Content-Type": "text/html"}), "text/html"),
        ((200, "", {"Content-Type": "text/event-stream"}), "closed the connection"),
        ((302, "", {"Location": "http://127.0.0.1:1/other"}), "127.0.0.1:1/other"),
    ],
)
def test_a_url_that_is_no_mcp_server_fails_with_its_cause(rig, host, transport, refusal, cause):
    host.refusal = refusal
    rig.add("app", url=host.url("/mcp?token=hush-hush-hush"), transport=transport)
    message = failure(rig.client.use("app__echo"), "app_unavailable", "no")["message"]
    assert cause in message and "hush" not in message + rig.client.stderr


@pytest.mark.parametrize(
    ("path", "forgotten"),
    [
        ("/mcp", (404, "")),
        ("/mcp", (400, rpc_error(-32000, "Bad Request: No valid session ID provided"))),
        ("/sse", (404, "")),
    ],
)
def test_a_forgotten_session_gets_one_new_handshake_and_each_call_runs_once(rig, host, path, forgotten):
    host.forgotten = forgotten
    rig.add("app", url=host.url(path))
    held = start(rig.client, "app__hold")
    until(lambda: host.runs)
    host.sessions.clear()
    results = [rig.client.wait(call) for call in [start(rig.client, "app__echo", {"n": n}) for n in range(5)]]
    assert [body(result)["arguments"]["n"] for result in results] == list(range(5))
    assert sum(map(says_state_is_new, results)) == 1
    assert len(host.runs) == 6 and len(host.sessions) == 1
    host.release.set()
    assert body(rig.client.wait(held))["tool"] == "hold"


@pytest.mark.parametrize(
    ("inputs", "error", "cause"),
    [
        ({}, "outcome_unknown", "connection broke"),
        ({"status": 502, "body": "<html>"}, "upstream_error", "HTTP 502"),
        ({"status": 200, "body": '{"jsonrpc"'}, "upstream_error", "not valid JSON-RPC"),
        ({"status": 200, "endless": True}, "outcome_unknown", "64 MiB"),
        ({"status": 400, "body": rpc_error(-32000, "The browser session timed out")}, "upstream_error", "browser"),
        ({"status": 404, "body": rpc_error(-32602, "No such row")}, "upstream_error", "No such row"),
    ],
)
def test_a_call_that_may_have_run_is_not_sent_again(rig, host, inputs, error, cause):
    rig.add("app", url=host.url("/mcp"))
    assert cause in failure(rig.client.use("app__fail", inputs), error, "unknown")["message"]
    assert len(host.runs) == 1
    assert works(rig.client, "app") and host.count("initialize") == 1


@each_transport
def test_a_host_that_goes_away_fails_its_calls_and_is_taken_up_when_it_returns(rig, host, path):
    rig.add("app", url=host.url(path))
    held = start(rig.client, "app__hold")
    until(lambda: host.runs)
    host.stop()
    failure(rig.client.wait(held), "outcome_unknown", "unknown")
    assert "cannot be reached" in failure(rig.client.use("app__echo"), "app_unavailable", "no")["message"]
    assert rig.client.apps()["app"]["status"] == "failed"
    host.start()
    until(lambda: rig.client.apps()["app"]["connected"])
    assert says_state_is_new(rig.client.use("app__echo"))
    assert [run["name"] for run in host.runs] == ["hold", "echo"]


def test_a_rate_limit_shows_in_list_apps_only_while_it_lasts(rig, host):
    rig.add("app", url=host.url("/mcp"))
    assert works(rig.client, "app")
    host.refusal = (429,)
    failure(rig.client.use("app__echo"), "app_unavailable", "no")
    assert "HTTP 429" in rig.client.apps()["app"]["detail"]
    host.refusal = None
    until(lambda: rig.client.apps()["app"]["status"] == "ready")
    assert host.count("initialize") == 1


@each_transport
def test_ten_megabytes_arrive_whole(rig, host, path):
    rig.config["gateway"] = {"max_result_bytes": 0}
    rig.add("app", url=host.url(path))
    assert rig.client.use("app__big")["content"] == [{"type": "text", "text": "日本語é" * 1_000_000}]
    assert works(rig.client, "app")


def test_calls_in_flight_do_not_use_up_the_connections(rig, host):
    rig.add("app", url=host.url("/mcp"))
    held = [start(rig.client, "app__hold") for _ in range(105)]
    until(lambda: len(host.runs) == len(held))
    host.release.set()
    assert not any(rig.client.wait(call).get("isError") for call in held)
