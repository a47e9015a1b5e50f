"""The reference "everything" server gives the same results directly, through use_tool and in the direct list."""

import base64
import json
import re

import pytest

from mcpproxy.stores.catalogs import CatalogStore
from tests.support.client import ENVELOPE, RawClient, RpcError, body, until
from tests.support.home import Home
from tests.support.rig import ANSWERS, CAPABILITIES
from tests.support.systems import WINDOWS

URL = {"url": "https://example.com/never-opened", "elicitationId": "e1"}
# It extends PATH, marks the processes that it must end, and on Windows starts a batch file safely.
SET_BY_THE_PROXY = {"PATH", "MCPPROXY_OWNER", "MCPPROXY_COMMAND_LINE", "NODEFAULTCURRENTDIRECTORYINEXEPATH"}
CALLS = [
    ("echo", {"message": "é\n😀"}),
    *(("get-annotated-message", {"messageType": kind, "includeImage": True}) for kind in ("error", "debug")),
    ("get-env", {}),
    ("get-resource-links", {"count": 4}),
    *(("get-resource-reference", {"resourceType": kind, "resourceId": 2}) for kind in ("Text", "Blob")),
    ("get-resource-reference", {"resourceId": -1}),
    ("get-structured-content", {"location": "Chicago"}),
    ("get-sum", {"a": 0.1, "b": 2}),
    ("get-tiny-image", {}),
    ("gzip-file-as-resource", {"name": "made.gz", "data": "data:text/plain,hello"}),
    *[("toggle-simulated-logging", {})] * 2,
    *[("toggle-subscriber-updates", {})] * 2,
    ("trigger-long-running-operation", {"duration": 0.2, "steps": 2}),
    ("get-roots-list", {}),
    ("trigger-elicitation-request", {}),
    ("trigger-url-elicitation", URL),
    ("trigger-url-elicitation", {**URL, "errorPath": True}),
    ("trigger-sampling-request", {"prompt": "hi"}),
]
# A client without tasks, such as this one, can run it only through the proxy.
NEEDS_A_TASK = "simulate-research-query"
PROMPT_ARGUMENTS = {
    "city": "Oslo",
    "state": "-",
    "department": "Sales",
    "name": "Eve",
    "resourceType": "Text",
    "resourceId": "3",
}
MADE_ON_DEMAND = ["demo://resource/dynamic/text/5", "demo://resource/dynamic/blob/5", "demo://resource/session/made.gz"]
REPLIES = {**ANSWERS, "elicitation/create": lambda params: {"action": "accept", "content": {"name": "Ada"}}}


def steady(value):
    """A value without its clock times and random ids, and without the envelope of the modern era."""
    if isinstance(value, list):
        return [steady(item) for item in value]
    if isinstance(value, str):
        return re.sub(r"\d+:\d\d:\d\d(\s[AP]M)?|[\da-f]{8}-[\da-f-]{27}", "*", value)
    if not isinstance(value, dict):
        return value
    if "blob" in value:
        value = {**value, "blob": base64.b64decode(value["blob"]).decode(errors="backslashreplace")}
    kept = {key: steady(item) for key, item in value.items() if not key.startswith(ENVELOPE)}
    return {
        k: item
        for k, item in kept.items()
        if k not in ("resultType", "ttlMs", "cacheScope") and (k, item) != ("_meta", {})
    }


def observe(client, prefix, call):
    def run(name, inputs):
        client.messages.clear()
        client.questions.clear()
        try:
            result = call(prefix + name, inputs, _meta={"progressToken": 1})
        except RpcError as refusal:
            return {key: refusal.error[key] for key in ("code", "data")}
        if "mcpproxy/error" in result.get("_meta", {}):
            return {key: body(result).get(key) for key in ("code", "data")}
        if name == "get-env":
            variables = {key.upper() if WINDOWS else key: value for key, value in body(result).items()}
            return {key: value for key, value in variables.items() if key not in SET_BY_THE_PROXY}
        questions = [question["params"] for question in client.questions if question["method"] != "roots/list"]
        return [result, client.notifications("notifications/progress"), questions]

    resources, prompts = client.request("resources/list")["resources"], client.request("prompts/list")["prompts"]
    seen = {"resources": resources, "templates": client.request("resources/templates/list")}
    seen |= {f"{name} {number}": run(name, inputs) for number, (name, inputs) in enumerate(CALLS)}
    for uri in [resource["uri"] for resource in resources] + MADE_ON_DEMAND:
        seen[uri] = client.request("resources/read", {"uri": uri})
    for prompt in prompts:
        arguments = {argument["name"]: PROMPT_ARGUMENTS[argument["name"]] for argument in prompt.get("arguments", [])}
        given = client.request("prompts/get", {"name": prompt["name"], "arguments": arguments})
        seen[prompt["name"].removeprefix(prefix)] = [{**prompt, "name": None}, given]
    reference = {"type": "ref/prompt", "name": prefix + "completable-prompt"}
    seen["completion"] = client.request(
        "completion/complete", {"ref": reference, "argument": {"name": "department", "value": "S"}}
    )
    return steady(seen)


@pytest.fixture(scope="module")
def direct(tmp_path_factory, reference):
    home, command = Home(tmp_path_factory.mktemp("everything")), reference("mcp-server-everything")
    home.add("e", command=command, args=["stdio"])
    with RawClient([command, "stdio"], home.env, capabilities=CAPABILITIES, answers=REPLIES, cwd=home.root) as client:
        tools = client.request("tools/list")["tools"]
        assert {tool["name"] for tool in tools} == {NEEDS_A_TASK, *(name for name, _ in CALLS)}
        seen = observe(client, "", client.call)
    yield home, tools, seen
    home.close()


@pytest.mark.parametrize("era", ["legacy", "modern"])
@pytest.mark.parametrize("mode", ["use_tool", "direct_list"])
def test_each_tool_resource_and_prompt_gives_what_it_gives_without_the_proxy(direct, era, mode):
    home, tools, expected = direct
    # The server lists a resource that it has made, and the next proxy would find that in the cache.
    CatalogStore(home.paths).forget("e")
    flags = ["--no-gateway-tools"] if mode == "direct_list" else []
    with home.serve(*flags, era=era, capabilities=CAPABILITIES, answers=REPLIES) as client:
        call = client.call if flags else client.use
        call("e__echo", {"message": "start"})
        until(lambda: client.request("prompts/list")["prompts"])
        if flags:
            plain = [{key: value for key, value in tool.items() if key != "execution"} for tool in tools]
            assert client.request("tools/list")["tools"] == [{**tool, "name": f"e__{tool['name']}"} for tool in plain]
        seen = observe(client, "e__", call)
    assert seen.keys() == expected.keys()
    for key in expected:
        assert json.dumps(seen[key], sort_keys=True) == json.dumps(expected[key], sort_keys=True), key


def test_the_tool_that_requires_a_task_runs_and_asks_its_question(direct):
    with direct[0].serve(capabilities=CAPABILITIES, answers=REPLIES) as client:
        result = client.use(f"e__{NEEDS_A_TASK}", {"topic": "owls", "ambiguous": True})
    assert "Research Report: owls" in result["content"][0]["text"]
    assert "elicitation/create" in [question["method"] for question in client.questions]
