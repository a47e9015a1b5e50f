"""A legacy MCP server on loopback, over Streamable HTTP or SSE, whose failures a test chooses."""

import json
import queue
import socket
import threading
import uuid
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOOLS = [{"name": name, "inputSchema": {"type": "object"}} for name in ("echo", "hold", "big", "fail", "odd")]
JSON = {"Content-Type": "application/json"}
EVENTS = {"Content-Type": "text/event-stream"}


class HttpMock:
    """/mcp is Streamable HTTP without a GET stream, /sse is SSE, and /moved redirects to /moved/.

    The tool `fail` runs, and then answers with the HTTP `status` and `body` in its arguments, or hangs up.
    As a web proxy, it answers for http://far.invalid.
    """

    def __init__(self, tls=None):
        self._tls = tls
        self.sessions, self.runs, self.requests, self.sockets = {}, [], [], []
        self.refusal = None
        self.forgotten = (404, "")
        self.release = threading.Event()
        self.port = 0
        self.start()

    def url(self, path):
        return f"http{'s' if self._tls else ''}://127.0.0.1:{self.port}{path}"

    def start(self):
        self._server = _Server(("127.0.0.1", self.port), _Handler)
        if self._tls:
            self._server.socket = self._tls.wrap_socket(self._server.socket, server_side=True)
        self._server.mock, self.port = self, self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()
        for stream in self.sessions.values():
            stream.put(None)
        self.sessions.clear()
        for connection in self.sockets:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def silence(self):
        """The open streams stay open, and nothing more comes out of them."""
        self.sessions = {session: queue.SimpleQueue() for session in self.sessions}

    def count(self, method):
        return sum(request["message"].get("method") == method for request in self.requests)

    def answer(self, message):
        method, params = message["method"], message.get("params", {})
        if method == "initialize":
            outcome = {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}}
        elif method == "tools/list":
            outcome = {"result": {"tools": TOOLS}}
        elif method == "tools/call":
            self.runs.append(params)
            if params["name"] == "odd":
                odd = {
                    "content": [{"type": "text", "text": "cut \ud83d"}],
                    "structuredContent": {"ratio": float("nan")},
                }
                return json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": odd})
            if params["name"] == "hold":
                self.release.wait()
            text = "日本語é" * 1_000_000 if params["name"] == "big" else json.dumps({"tool": params["name"], **params})
            outcome = {"result": {"content": [{"type": "text", "text": text}]}}
        else:
            outcome = {"error": {"code": -32601, "message": "Method not found"}}
        return json.dumps({"jsonrpc": "2.0", "id": message["id"], **outcome}, ensure_ascii=False)


class _Server(ThreadingHTTPServer):
    request_queue_size = 200

    def handle_error(self, request, address):
        """A client that hangs up is part of the tests."""


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def reply(self, status, body="", headers=None):
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def handle_any(self):
        mock, (path, _, query) = self.server.mock, self.path.removeprefix("http://far.invalid").partition("?")
        message = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        mock.sockets.append(self.connection)
        mock.requests.append({"verb": self.command, "query": query, "headers": self.headers, "message": message})
        if mock.refusal:
            self.reply(*mock.refusal)
        elif path in ("/moved", "/messages"):
            self.reply(307, headers={"Location": f"{path}/?{query}"})
        elif (self.command, path) == ("GET", "/sse"):
            self.stream(mock)
        elif (self.command, path) == ("POST", "/messages/"):
            self.post(mock, message, query, sse=True)
        elif path not in ("/mcp", "/moved/"):
            self.reply(405 if path == "/sse" else 404)
        elif self.command == "POST":
            self.post(mock, message, self.headers.get("Mcp-Session-Id"), sse=False)
        else:
            self.reply(405)

    do_GET = do_POST = do_DELETE = handle_any

    def stream(self, mock):
        session, events = uuid.uuid4().hex, queue.SimpleQueue()
        mock.sessions[session] = events
        self.reply(200, f"event: endpoint\ndata: /messages?{session}\n\n", EVENTS)
        while data := events.get():
            self.wfile.write(f"event: message\ndata: {data}\n\n".encode())

    def post(self, mock, message, session, *, sse):
        if message.get("method") == "initialize" and not sse:
            session = uuid.uuid4().hex
            mock.sessions[session] = queue.SimpleQueue()
        events = mock.sessions.get(session)
        if events is None:
            self.reply(*(mock.forgotten if session else (400, "Missing session ID")))
        elif "id" not in message:
            self.reply(202)
        elif message.get("params", {}).get("name") == "fail":
            mock.runs.append(message["params"])
            self.fail(**message["params"]["arguments"])
        elif sse:
            threading.Thread(target=lambda: events.put(mock.answer(message)), daemon=True).start()
            self.reply(202)
        elif self.path.endswith("as=events"):
            self.reply(200, f"id: 1\ndata:\n\ndata: {mock.answer(message)}\n\n", {**EVENTS, "Mcp-Session-Id": session})
        elif self.path.endswith("as=batch") and message["method"] == "tools/call":
            self.reply(200, f'[{{"jsonrpc":"2.0","method":"notifications/unknown"}},{mock.answer(message)}]', JSON)
        else:
            self.reply(200, mock.answer(message), {**JSON, "Mcp-Session-Id": session})

    def fail(self, status=None, body="", endless=False):
        if status:
            self.reply(status, body, JSON)
        while endless:
            self.wfile.write(b" " * 2**20)
