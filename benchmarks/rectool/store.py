"""A run's folder. Results are appended a line at a time, so that an interrupted command goes on where it stopped."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from benchmarks.rectool.errors import BenchmarkError
from benchmarks.rectool.tasks.task import Task
from mcpproxy.core.files import write_atomic


class Journal:
    """One JSON line of settings, then one for each finished task."""

    def __init__(self, path: Path, settings: dict | None = None) -> None:
        """With `settings` it is opened for writing, and must have been started with the same."""
        self.path = path
        data = path.read_bytes() if path.exists() else b""
        # A last line with no end was torn by an interruption.
        whole = data[: data.rfind(b"\n") + 1]
        try:
            lines = [json.loads(line) for line in whole.splitlines()]
            self.entries: dict[str, dict] = {entry["task"]: entry for entry in lines[1:]}
        except (ValueError, KeyError, TypeError) as error:
            raise BenchmarkError(f"{path} is damaged ({error!r}). Delete it to start that part again.") from error
        self.settings: dict = lines[0] if lines else settings or {}
        if settings is None:
            return
        if self.settings != settings:
            raise BenchmarkError(f"{path} was started with {self.settings}, not {settings}. Use another folder.")
        if whole != data or not lines:
            write_atomic(path, whole or _line(settings))

    def add(self, entry: dict) -> None:
        with self.path.open("ab") as file:
            file.write(_line(entry))
        self.entries[entry["task"]] = entry

    def missing(self, tasks: list[Task]) -> list[Task]:
        return [task for task in tasks if task.id not in self.entries]


def _line(entry: dict) -> bytes:
    return json.dumps(entry).encode() + b"\n"


@dataclass(frozen=True)
class Folder:
    path: Path

    def save_tasks(self, seed: int, tasks: list[Task]) -> None:
        file = self.path / "tasks.json"
        data = json.dumps({"seed": seed, "tasks": [asdict(task) for task in tasks]}).encode()
        if file.exists() and file.read_bytes() != data:
            raise BenchmarkError(f"{file} holds other tasks, and results may depend on them. Use another folder.")
        write_atomic(file, data)

    def load_tasks(self) -> tuple[int, list[Task]]:
        file = self.path / "tasks.json"
        if not file.exists():
            raise BenchmarkError(f"There is no {file}. Make it with: python -m benchmarks.rectool tasks {self.path}")
        stored = json.loads(file.read_bytes())
        return stored["seed"], [Task.from_json(entry) for entry in stored["tasks"]]

    def journal(self, stage: str, name: str, settings: dict | None = None) -> Journal:
        return Journal(self.path / stage / f"{name}.jsonl", settings)

    def journals(self, stage: str) -> dict[str, Journal]:
        found = {path.stem: Journal(path) for path in sorted((self.path / stage).glob("*.jsonl"))}
        return {name: journal for name, journal in found.items() if journal.entries}
