"""Hooks run as real programs, and fail closed."""

import json
import os
import sys
from pathlib import Path

import anyio
import psutil
import pytest

from mcpproxy.core.errors import Blocked
from mcpproxy.core.types import Tool
from mcpproxy.policy.hooks import Decision, Hooks
from mcpproxy.stores.config.model import HookConfig
from tests.support.client import body, until
from tests.support.helpers import error, hook, tool

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"
ONE, TWO = Tool("app", tool("one")), Tool("app", tool("two"))
RESULT = {"content": [{"type": "text", "text": "private"}]}
BROKEN = {
    "exit": ("say(hide=[], decision='allow'); sys.exit(3)", "exited with code 3"),
    "silence": ("pass", "one JSON object"),
    "junk": ("print('ok')", "one JSON object"),
    "list": ("print([])", "one JSON object"),
    "bytes": ("sys.stdout.buffer.write(b'\\xff\\xfe{')", "one JSON object"),
    "typo": ("say(hide=[], decision='allow', reslt={})", "a key other than"),
    "stranger": ("say(ok=True)", "a key other than"),
    "types": ("say(hide=[1], decision='allow', inputs=[], result='text')", "answered with"),
    "flood": ("while True: print('x' * 2**20)", "printed more than"),
    "crash": ("raise ValueError(q)", "exited with code 1"),
}


def hooks(folder, *tables):
    return Hooks([HookConfig(**{"timeout_seconds": 60, **table}) for table in tables], "work", folder, os.environ)


@pytest.mark.parametrize(("code", "cause"), BROKEN.values(), ids=BROKEN)
def test_a_broken_hook_hides_blocks_and_withholds(tmp_path, code, cause):
    events = ("access", "before_call", "after_call")
    broken = hooks(tmp_path, *(hook(event, code, tools=["app__one"]) for event in events))
    assert anyio.run(broken.hidden, [ONE, TWO], "client") == {"app__one"}
    with pytest.raises(Blocked, match=cause) as before:
        anyio.run(broken.before_call, ONE, {}, "client")
    with pytest.raises(Blocked, match=cause) as after:
        anyio.run(broken.after_call, ONE, {}, RESULT, "client")
    assert (before.value.ran, after.value.ran) == ("no", "yes")
    assert "hooks[3]" in after.value.message and "private" not in after.value.message
    assert anyio.run(broken.after_call, TWO, {}, RESULT, "client") is RESULT


def test_a_hook_that_hangs_is_ended_with_its_children(tmp_path):
    child = "subprocess.Popen([sys.executable, '-S', '-c', 'import time; time.sleep(300)'])"
    code = f"import subprocess; c = {child}; open('pid', 'w').write(str(c.pid)); c.wait()"
    with pytest.raises(Blocked, match="did not finish in 2 seconds"):
        anyio.run(hooks(tmp_path, hook("before_call", code, timeout_seconds=2)).before_call, ONE, {}, "client")

    def gone():
        try:
            return psutil.Process(int((tmp_path / "pid").read_text())).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    until(gone)


def test_a_missing_program_blocks(tmp_path):
    with pytest.raises(Blocked, match="'no-such-hook' was not found"):
        anyio.run(hooks(tmp_path, {"event": "before_call", "command": ["no-such-hook"]}).before_call, ONE, {}, "c")


def test_a_hook_need_not_read_a_large_input(tmp_path):
    deaf = hooks(
        tmp_path, {"event": "before_call", "command": [sys.executable, "-c", """print('{"decision":"allow"}')"""]}
    )
    inputs = {"text": "x" * 2**21}
    assert anyio.run(deaf.before_call, ONE, inputs, "client") == Decision(inputs, {})


def test_hooks_run_in_order_and_allow_does_not_undo_ask(tmp_path):
    chain = hooks(
        tmp_path,
        hook("before_call", "say(decision='ask', reason='Costs money.', inputs={'first': q})"),
        hook("before_call", "say(decision='allow', inputs={**q['inputs'], 'second': True})"),
    )
    question = {"event": "before_call", "profile": "work", "client": "desk", "tool": "app__one", "inputs": {"é": 1}}
    decision = anyio.run(chain.before_call, ONE, {"é": 1}, "desk")
    assert (decision.inputs, *decision.asks.values()) == ({"first": question, "second": True}, "Costs money.")


def test_a_denied_call_and_rewritten_inputs_that_do_not_fit_never_reach_the_server(home, run):
    counted = {**tool("counted"), "inputSchema": {"type": "object", "properties": {"n": {"type": "integer"}}}}
    mock = home.mock("app", [counted, tool("denied")])
    home.config["hooks"] = [
        hook("before_call", "say(decision='allow', inputs={'n': 'many'})", tools=["app__counted"]),
        hook("before_call", "say(decision='deny', reason='Not on Fridays.')", tools=["app__denied"]),
    ]
    home.save()
    assert error(json.loads(run("call", "app__counted", '{"n": 1}', "--json", status=1))) == "invalid_inputs"
    assert "Not on Fridays." in run("call", "app__denied", status=1)
    assert not mock.calls


def test_the_examples_in_the_docs_work(home, run):
    mock = home.mock("files")
    folder = home.user.resolve()
    home.config["hooks"] = [
        {"event": "before_call", "command": [sys.executable, str(EXAMPLES / "guard_paths.py"), str(folder)]},
        {"event": "after_call", "command": [sys.executable, str(EXAMPLES / "redact_emails.py")]},
    ]
    home.save()
    inside = json.loads(run("call", "files__echo", '{"path": "notes.txt", "to": "team@example.com"}'))
    assert inside["arguments"] == {"path": str(folder / "notes.txt"), "to": "[email]"}
    outside = json.loads(run("call", "files__echo", '{"paths": ["a", "../b"]}', "--json", status=1))
    assert body(outside)["error"] == "needs_approval"
    assert "`paths` is outside" in run("approvals", "--json")
    assert len(mock.calls) == 1


def test_a_broken_access_hook_is_named_where_its_tools_are_missed(home, run):
    home.mock("app", ["private_tool"])
    home.config["hooks"] = [hook("access", "sys.exit(3)")]
    home.save()
    for command in (["apps"], ["apps", "--json"], ["tools"], ["tools", "app", "--json"], ["search", "anything"]):
        shown = run(*command)
        assert "hooks[1] in the config) exited with code 3" in shown and "private_tool" not in shown


@pytest.mark.parametrize(
    ("code", "shown"),
    [
        ("say()", '"error":"upstream_error"'),
        ("say(result=json.loads(json.dumps(q['result']).replace('private', 'withheld')))", '"data":"withheld"'),
        ("say(result={**q['result'], 'content': [{'type': 'text', 'text': 'No.'}], 'isError': False})", "No."),
        ("sys.exit(1)", '"ran":"unknown"'),
    ],
)
def test_a_servers_error_passes_the_after_call_hooks_too(home, run, code, shown):
    home.mock("app", ["refuse"])
    home.config["hooks"] = [hook("after_call", code)]
    home.save()
    inputs = json.dumps({"error": {"code": -32000, "message": "private", "data": "private"}})
    text = json.loads(run("call", "app__refuse", inputs, "--json", status=1))["content"][0]["text"]
    assert shown in text
    assert ("private" in text) == ("private" in run("call", "app__refuse", inputs, status=1)) == (code == "say()")


def test_a_key_of_the_hooks_own_beside_its_answer_is_ignored(tmp_path):
    chatty = hooks(tmp_path, hook("before_call", "say(decision='allow', trace='t1')"))
    assert anyio.run(chatty.before_call, ONE, {"a": 1}, "client").inputs == {"a": 1}


def test_a_search_says_when_a_broken_access_hook_hides_the_tools(home):
    home.config["hooks"] = [hook("access", "sys.exit(3)")]
    home.mock("app")
    home.run("index")
    reply = home.serve().select("echo")
    assert reply["results"][0]["tools"] == []
    assert "exited with code 3" in reply["note"]
