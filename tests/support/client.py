"""An MCP client on raw stdio, so that tests see exactly what is on the wire."""

import itertools
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress

import psutil

ENVELOPE = "io.modelcontextprotocol/"
MODERN = "2026-07-28"
DEADLINE = 90


def until(condition, seconds=DEADLINE):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.03)
    return value


def body(result):
    """The JSON in a result's first block."""
    return json.loads(result["content"][0]["text"])


class RpcError(Exception):
    def __init__(self, error):
        super().__init__(error)
        self.error = error


class RawClient:
    """`answers` maps a server's question (such as "roots/list") to a function of its params, in either era."""

    def __init__(self, argv, env=None, *, era="legacy", capabilities=None, answers=None, cwd=None, connect=True):
        self.era, self.capabilities, self.answers = era, capabilities or {}, answers or {}
        self.messages, self.noise, self.questions = [], [], []
        self._ids, self._replies = itertools.count(1), {}
        self._changed, self._writing, self._ended = threading.Condition(), threading.Lock(), False
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115 - closed by close()
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=self._stderr, env=env, cwd=cwd)
        threading.Thread(target=self._read, daemon=True).start()
        self.hello = self.connect() if connect else None

    def connect(self):
        if self.era == "modern":
            return self.request("server/discover")
        info = {"name": "test", "version": "1"}
        hello = self.request(
            "initialize", {"protocolVersion": "2025-11-25", "capabilities": self.capabilities, "clientInfo": info}
        )
        self.notify("notifications/initialized")
        return hello

    def write(self, message):
        data = message if isinstance(message, bytes) else json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n"
        with self._writing:
            self.process.stdin.write(data)
            self.process.stdin.flush()

    def notify(self, method, params=None):
        self.write({"method": method, **({"params": params} if params else {})})

    def send(self, method, params=None):
        """Send a request without waiting, and return its id."""
        params = dict(params or {})
        if self.era == "modern":
            envelope = {f"{ENVELOPE}protocolVersion": MODERN, f"{ENVELOPE}clientCapabilities": self.capabilities}
            params["_meta"] = {
                **envelope,
                f"{ENVELOPE}clientInfo": {"name": "test", "version": "1"},
                **params.get("_meta", {}),
            }
        number = next(self._ids)
        self.write({"id": number, "method": method, "params": params})
        return number

    def wait(self, number):
        with self._changed:
            self._changed.wait_for(lambda: number in self._replies or self._ended, DEADLINE)
            assert number in self._replies, f"no reply to request {number}; stderr:\n{self.stderr}"
            reply = self._replies.pop(number)
        if "error" in reply:
            raise RpcError(reply["error"])
        return reply["result"]

    def request(self, method, params=None):
        result = self.wait(self.send(method, params))
        while result.get("resultType") == "input_required":
            given = {key: self._answer(question) for key, question in result.get("inputRequests", {}).items()}
            again = {**(params or {}), "inputResponses": given, "requestState": result.get("requestState")}
            result = self.wait(self.send(method, again))
        return result

    def call(self, tool, arguments=None, **params):
        return self.request("tools/call", {"name": tool, "arguments": arguments or {}, **params})

    def use(self, name, inputs=None, **params):
        return self.call("use_tool", {"name": name, "inputs": inputs or {}}, **params)

    def select(self, *tasks, **options):
        return body(self.call("select_tools", {"tasks": list(tasks), **options}))

    def found(self, task, **options):
        """The names that a search lists for one task."""
        return [tool["name"] for tool in self.select(task, **options)["results"][0]["tools"]]

    def apps(self):
        return {app["name"]: app for app in body(self.call("list_apps"))["apps"]}

    def tool_names(self):
        return [tool["name"] for tool in self.request("tools/list")["tools"]]

    def notifications(self, method):
        return [message.get("params", {}) for message in list(self.messages) if message.get("method") == method]

    @property
    def pid(self):
        """On Windows a virtual environment's python.exe is a launcher, and Python runs in its child."""
        launched = os.name == "nt" and sys.prefix != sys.base_prefix
        children = psutil.Process(self.process.pid).children() if launched else []
        return next((child.pid for child in children if "mcpproxy" in child.cmdline()), self.process.pid)

    @property
    def stderr(self):
        self._stderr.seek(0)
        return self._stderr.read().decode(errors="replace")

    def close(self):
        try:
            self.process.stdin.close()
            self.process.wait(20)
        except (OSError, subprocess.TimeoutExpired):
            self.process.kill()
            self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self.close()

    def _answer(self, question):
        self.questions.append(question)
        return self.answers[question["method"]](question.get("params", {}))

    def _reply(self, question):
        if question["method"] in self.answers:
            outcome = {"result": self._answer(question)}
        else:
            outcome = {"error": {"code": -32601, "message": "Method not found"}}
        # The test may have ended meanwhile.
        with suppress(OSError, ValueError):
            self.write({"id": question["id"], **outcome})

    def _read(self):
        with self.process.stdout:
            for line in self.process.stdout:
                try:
                    message = json.loads(line)
                except ValueError:
                    self.noise.append(line)
                    continue
                with self._changed:
                    self.messages.append(message)
                    if "method" not in message:
                        self._replies[message["id"]] = message
                    elif "id" in message:
                        threading.Thread(target=self._reply, args=(message,), daemon=True).start()
                    self._changed.notify_all()
        with self._changed:
            self._ended = True
            self._changed.notify_all()
