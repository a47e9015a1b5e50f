import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcpproxy.core.errors import InvalidRequest
from mcpproxy.core.types import compact
from mcpproxy.gateway.select_reply import BUDGET_BYTES, MAX_TASK_CHARS, TASK_BUDGET_BYTES, build_results, check_request
from mcpproxy.search.hits import Hit, Ranked, TaskResult
from tests.support.ranking import tool


def sized(name, size):
    return tool("app", name, f"Does {name}\nand more", field={"description": "x" * size})


def reply(*lists, match="good", task="task", trimmed=False, extra=None):
    results = [TaskResult(task, match, [Hit(t, {}) for t in tools], None, trimmed) for tools in lists]
    return build_results(Ranked("full", None, results), extra)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"tasks": ["a", "b"], "limit": 3}, (["a", "b"], 3)),
        ({"tasks": "a"}, (["a"], None)),
        ({"tasks": '["a", "b"]', "limit": "4"}, (["a", "b"], 4)),
        ({"tasks": "[urgent] fix it", "limit": 2.0}, (["[urgent] fix it"], 2)),
        ({"tasks": ["x" * 20_480]}, (["x" * 20_480], None)),
    ],
)
def test_requests_are_taken_as_models_send_them(arguments, expected):
    assert check_request(arguments) == expected


@pytest.mark.parametrize("tasks", [None, [], "", [" "], [3], {"a": 1}, ["a"] * 21, ["x" * (MAX_TASK_CHARS + 1)]])
def test_empty_or_oversized_tasks_are_refused_with_the_limits(tasks):
    with pytest.raises(InvalidRequest, match="1 to 20 tasks, each of 1 to 32,000 characters"):
        check_request({"tasks": tasks})


@pytest.mark.parametrize("limit", [0, -1, 51, 1.5, True, "many", [], float("nan")])
def test_a_bad_limit_is_refused(limit):
    with pytest.raises(InvalidRequest, match="from 1 to 50"):
        check_request({"tasks": ["a"], "limit": limit})


@given(st.recursive(st.none() | st.text() | st.floats() | st.integers(), st.lists), st.none() | st.text() | st.floats())
def test_any_json_is_accepted_or_refused_clearly(tasks, limit):
    try:
        accepted, _ = check_request({"tasks": tasks, "limit": limit})
    except InvalidRequest as error:
        assert "task" in error.message or "limit" in error.message
    else:
        assert all(task.strip() for task in accepted)


def test_huge_schemas_keep_the_budget_and_say_how_to_get_one():
    tools = [sized(f"t{n}", 15_000) for n in range(15)]
    [result] = results = reply(tools)
    assert len(compact(results)) <= BUDGET_BYTES
    assert result["tools"][0]["input_schema"] == tools[0].input_schema
    assert result["tools"][14] == {"name": "app__t14", "description": "Does t14", "schema_omitted": True}
    assert "exact name" in result["note"]


def test_a_tool_is_shown_whole_once_and_extras_go_with_the_schema():
    shared = sized("shared", 10)
    first, second = reply([sized("a", 10), shared], [shared], extra=lambda task, tool: {"id": [tool.name]})
    assert second["tools"][0]["needs"] == {"id": ["shared"]}
    assert first["tools"][1] == {"name": "app__shared", "description": "Does shared", "schema_omitted": True}
    assert "note" not in first


def test_with_no_limit_runners_up_keep_a_task_small():
    tools = [sized(f"t{n}", 1200) for n in range(5)]
    assert len(compact(reply(tools, trimmed=True))) <= TASK_BUDGET_BYTES + 100
    assert all("input_schema" in entry for entry in reply(tools)[0]["tools"])


def test_a_poor_match_gets_advice_and_another_language_a_hint():
    assert "list_apps" in reply([], match="none")[0]["note"]
    assert "English" not in reply([], match="weak")[0]["note"]
    assert "English" in reply([], match="none", task="отправь письмо")[0]["note"]


@given(st.lists(st.lists(st.integers(0, 30_000), min_size=1, max_size=20), min_size=1, max_size=5))
def test_only_first_tools_can_pass_the_budget(sizes):
    lists = [[sized(f"t{i}_{j}", size) for j, size in enumerate(row)] for i, row in enumerate(sizes)]
    results = reply(*lists, task="长" * 5000, match="weak")
    assert [[e["name"] for e in r["tools"]] for r in results] == [[t.full_name for t in row] for row in lists]
    assert all("input_schema" in result["tools"][0] for result in results)
    if len(compact(results).encode()) > BUDGET_BYTES:
        assert all(entry.get("schema_omitted") for result in results for entry in result["tools"][1:])


def test_checking_a_request_or_the_models_imports_nothing_heavy():
    modules = "sys, mcpproxy.gateway.select_reply, mcpproxy.search.models.install"
    code = f"import {modules}; print({{'numpy', 'onnxruntime'}} & {{*sys.modules}})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
