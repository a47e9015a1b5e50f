"""The public Python API, through the examples of its page."""

import re
import subprocess
import sys
from pathlib import Path

import anyio
import pytest

import mcpproxy
from mcpproxy.gateway.context import CATALOG_WAIT_SECONDS
from tests.support.client import DEADLINE, body

PAGE = Path(__file__).parents[2] / "docs" / "python.md"
EXAMPLES = re.findall(r"```python\n(.*?)```", PAGE.read_text(encoding="utf-8"), re.DOTALL)
UNTOUCHED = """
import logging, os, signal
def state():
    loggers = logging.getLogger(), logging.getLogger("mcpproxy")
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    return dict(os.environ), handlers, [(logger.level, logger.handlers[:]) for logger in loggers]
before = state()
{example}
assert state() == before
"""


@pytest.mark.parametrize("example", EXAMPLES, ids=["ToolIndex", "connect"])
def test_an_example_prints_what_it_says_and_leaves_the_process_alone(example, home, models_dir, reference):
    home.add("time", command=reference("mcp-server-time"))
    home.env["MCPPROXY_MODELS"] = str(models_dir)
    del home.env["ORT_DISABLE_TELEMETRY"]
    if "connect" in example:
        home.run("index")
    program = UNTOUCHED.format(example=example)
    done = subprocess.run([sys.executable, "-c", program], env=home.env, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout.split()) == (0, re.findall(r"  # (\S+)", example)), done.stderr
    # With telemetry on, onnxruntime stores a device id in the home folder.
    assert not list(home.user.rglob("*"))


def test_importing_loads_nothing_and_every_public_name_exists():
    program = "import sys, mcpproxy; print([name for name in sys.modules if name.startswith('mcpproxy.')])"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"
    assert all(getattr(mcpproxy, name) for name in mcpproxy.__all__) and not hasattr(mcpproxy, "Runtime")


@pytest.fixture
def in_home(home, monkeypatch):
    monkeypatch.setenv("MCPPROXY_HOME", str(home.folder))
    monkeypatch.delenv("MCPPROXY_MODELS", raising=False)
    return home


def test_an_index_gives_hits_in_order_and_names_what_is_wrong(in_home, models_dir, monkeypatch):
    tools = [{"name": name, "description": name.replace("_", " ")} for name in ("send_mail", "read_file", "add_event")]
    with pytest.raises(mcpproxy.ProxyError, match="models pull"):
        mcpproxy.ToolIndex({"app": tools})
    monkeypatch.setenv("MCPPROXY_MODELS", str(models_dir))
    for bad, cause in (
        (tools, "app's name"),
        ({"a": tools[0]}, "list"),
        ({"a": [{}]}, "Tool 1"),
        ({"a": tools * 2}, "Two"),
    ):
        with pytest.raises(mcpproxy.ProxyError, match=cause):
            mcpproxy.ToolIndex(bad)
    with mcpproxy.ToolIndex({"app": tools}) as index:
        hits = index.search("email my boss", limit=2)
        assert len(hits) == 2 and hits[0].definition == tools[0] and hits[0].score > hits[1].score
        with pytest.raises(mcpproxy.ProxyError, match="must be a text"):
            index.search(" ")
    assert mcpproxy.ToolIndex({}).search("anything") == []


def test_connect_obeys_the_profile_and_follows_the_config(in_home):
    mock = in_home.mock("app", ["echo", "drop"])
    in_home.config["profiles"] = {"safe": {"deny": ["app__drop"]}}
    in_home.save()

    async def main():
        with pytest.raises(mcpproxy.ProxyError, match="no profile 'nope'"):
            async with mcpproxy.connect("nope"):
                pass
        async with mcpproxy.connect(profile="safe") as gateway:
            assert body(await gateway.use_tool("app__drop"))["error"] == "unknown_tool"
            assert body(await gateway.use_tool("app__echo", {"n": 1}))["arguments"] == {"n": 1}
            with pytest.raises(mcpproxy.ProxyError, match="a set is not JSON"):
                await gateway.use_tool("app__echo", {"n": {1}})
            in_home.config["profiles"]["safe"]["deny"] = ["app__echo"]
            in_home.save()
            assert [tool["name"] for tool in (await gateway.list_apps("app"))["tools"]] == ["app__drop"]

    anyio.run(main)
    assert [call["name"] for call in mock.calls] == ["echo"]


def test_a_first_search_waits_for_a_slow_server_and_a_closed_gateway_says_so(in_home):
    in_home.mock("app", ["echo"], delay=CATALOG_WAIT_SECONDS + 0.5)

    async def main():
        async with mcpproxy.connect() as gateway:
            found = await gateway.select_tools("echo")
        assert [tool["name"] for tool in found["results"][0]["tools"]] == ["app__echo"]
        with anyio.fail_after(DEADLINE), pytest.raises(mcpproxy.ProxyError, match="closed"):
            await gateway.use_tool("app__echo")

    anyio.run(main)
