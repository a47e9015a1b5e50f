"""Real servers that keep state, used by several windows at once."""

import json

import pytest

from tests.support.rig import start
from tests.support.windows import new_desk


@pytest.fixture(scope="module")
def office(tmp_path_factory):
    with new_desk(tmp_path_factory.mktemp("desk")) as desk:
        yield desk, [desk.window(name, era=era) for name, era in {"a": "legacy", "b": "modern", "c": "legacy"}.items()]


def test_three_windows_add_ten_memories_each_at_once_and_all_are_kept(office, reference, tmp_path):
    desk, windows = office
    file = tmp_path / "memory.jsonl"
    desk.add("memory", command=reference("mcp-server-memory"), env={"MEMORY_FILE_PATH": str(file)}, shared=True)
    calls = []
    for number in range(30):
        entity = {"name": f"thing {number}", "entityType": "thing", "observations": []}
        calls.append((window := windows[number % 3], start(window, "memory__create_entities", {"entities": [entity]})))
    assert not [result for window, call in calls if (result := window.wait(call)).get("isError")]
    assert len({json.loads(line)["name"] for line in file.read_text().splitlines()}) == 30
    assert len(desk.copies("memory")) == 1


def test_two_windows_use_one_duckdb_file_once_it_is_shared(office, reference, tmp_path):
    desk, (one, two, _) = office
    arguments = ["--db-path", str(tmp_path / "shop.duckdb"), "--read-write"]
    desk.add("duck", command=reference("mcp-server-motherduck"), args=arguments, start_timeout_seconds=80)

    def query(window, sql):
        return window.use("duck__execute_query", {"sql": sql})

    assert not query(one, "create table orders as select 4711 as n").get("isError")
    clash = json.dumps(query(two, "select n from orders"))
    assert "lock" in clash and "mcpproxy share duck" in clash
    desk.run("share", "duck")
    assert not query(one, "insert into orders values (4712)").get("isError")
    assert "9423" in json.dumps(query(two, "select sum(n) from orders"))
    assert len(desk.copies("duck")) == 1
