"""A running proxy with an empty config, which a test fills by editing it."""

import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from tests.support.client import body
from tests.support.home import Home

ODD_SERVER = Path(__file__).with_name("odd_server.py")
CAPABILITIES = {"elicitation": {"form": {}, "url": {}}, "sampling": {}, "roots": {"listChanged": True}}
ANSWERS = {
    "elicitation/create": lambda params: {"action": "accept", "content": {"said": params["message"]}},
    "sampling/createMessage": lambda params: {
        "role": "assistant",
        "model": "m",
        "content": {"type": "text", "text": "sampled"},
    },
    "roots/list": lambda params: {"roots": [{"uri": "file:///one", "name": "one"}]},
}
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX processes")


class Rig(Home):
    def __init__(self, root, era):
        super().__init__(root)
        self.env["TRANSIT_WORD"] = "expanded"
        self.save()
        self.client = self.serve(era=era, capabilities=CAPABILITIES, answers=dict(ANSWERS))

    def odd(self, name, tools=("echo",), **spec):
        return self.mock(name, tools, script=ODD_SERVER, **spec)

    @contextmanager
    def lent(self, folder):
        self.root = folder
        (folder / "mocks").mkdir()
        self.client.messages.clear()
        self.client.questions.clear()
        self.client.answers = dict(ANSWERS)
        yield self
        self.clear()
        assert not self.client.noise

    def clear(self):
        self.config = {"version": 1, "servers": {}}
        self.save()
        assert self.client.apps() == {}


def start(client, name, inputs=None, **params):
    """Send a use_tool call without waiting, and return its id."""
    return client.send(
        "tools/call", {"name": "use_tool", "arguments": {"name": name, "inputs": inputs or {}}, **params}
    )


def failure(result, error, ran):
    """The proxy's own error in a result, which must be of this kind."""
    assert result.get("isError"), result
    found = body(result)
    assert (found["error"], found["ran"]) == (error, ran), found
    return found


def works(client, app):
    return body(client.use(f"{app}__echo")).get("tool") == "echo"


def says_state_is_new(result):
    return "state is new" in result["content"][-1].get("text", "")


def alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False
