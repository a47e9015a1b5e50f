"""Lets any MCP client be the agent: it is served the sandbox, and its calls are recorded until it answers."""

from __future__ import annotations

import json
from dataclasses import asdict
from pathlib import Path

from anyio.from_thread import start_blocking_portal

from benchmarks.rectool import metrics
from benchmarks.rectool.episode import Episode
from benchmarks.rectool.errors import BenchmarkError
from benchmarks.rectool.sandbox.stdio import serve_results
from benchmarks.rectool.stages import Bench
from benchmarks.rectool.store import Folder
from benchmarks.rectool.tasks.task import Task
from mcpproxy.core.types import text_block

# With this in each call's `_meta`, one server can serve many tasks.
TASK_KEY = "rectool/task"
_RESULT_KEYS = ("content", "structuredContent", "isError")


def find_task(folder: Folder, task_id: str) -> Task:
    for task in folder.load_tasks()[1]:
        if task.id == task_id:
            return task
    raise BenchmarkError(f"{folder.path} has no task {task_id}. The show command lists them.")


def serve(bench: Bench, mode: str, task_id: str | None) -> None:
    """Pass each call on stdin to the sandbox or the proxy, until the client leaves."""
    known = {task.id for task in bench.tasks}
    if task_id:
        find_task(bench.folder, task_id)
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(bench.connect(mode)) as connection:

        def relay(params: dict) -> dict:
            name, inputs = params["name"], params.get("arguments") or {}
            task = params.get("_meta", {}).get(TASK_KEY, task_id)
            if task not in known:
                return {"content": [text_block(f"There is no task {task}. Start with --task.")], "isError": True}
            given = portal.call(connection.call, name, inputs)
            result = {key: given[key] for key in _RESULT_KEYS if key in given}
            call = {"name": name, "inputs": inputs, "result": result, "listed": connection.lists(name)}
            path = _calls_file(bench.folder, mode, task)
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("a", encoding="utf-8") as file:
                file.write(json.dumps(call) + "\n")
            return result

        serve_results("rectool", connection.tools, relay)


def answer(folder: Folder, mode: str, model: str, task_id: str, values: list[str]) -> dict[str, float | None]:
    """Make an episode of the recorded calls, each as a turn of its own, and score it."""
    task, journal = find_task(folder, task_id), folder.journal("run", mode, {"model": model})
    if task.id in journal.entries:
        raise BenchmarkError(f"{task.id} is already answered in this mode, and a task has one try.")
    episode, path = Episode(task.id, answer=values, ended="answered"), _calls_file(folder, mode, task.id)
    for line in path.read_text(encoding="utf-8").splitlines() if path.exists() else ():
        episode.turns += 1
        episode.record(**json.loads(line), proxied=mode != "direct")
    journal.add(asdict(episode))
    return metrics.score(task, episode)


def _calls_file(folder: Folder, mode: str, task_id: str) -> Path:
    return folder.path / "calls" / mode / f"{task_id}.jsonl"
