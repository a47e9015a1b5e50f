"""The invented project that the jobs work on: files, a git history and a knowledge graph. It follows from one seed."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from random import Random

_WORDS = re.split(
    " ",
    "cart checkout invoice refund coupon search login session export report payment address stock order email "
    "timeout retry cache page button total currency tax shipping account token queue worker upload image filter",
)
_FILLERS = re.split(" ", "the a when after with without fails shows returns hangs twice empty wrong slow missing on in")
_FIRST = re.split(" ", "Ada Bram Cleo Dara Emil Fern Gus Hana Ivo Juno Kit Lior Mona Nils Oda Pia")
_LAST = re.split(" ", "Alder Birch Cedar Dunn Ember Frost Grove Heath Isle Joss Knoll Lark")
_MODULES = ("cart", "billing", "search", "accounts", "shipping", "reports")


@dataclass(frozen=True)
class Project:
    """`root` is a git repository, and `graph` is the memory server's file."""

    root: Path
    graph: Path

    @classmethod
    def at(cls, folder: Path) -> Project:
        return cls(folder / "shop", folder / "memory.jsonl")

    def reset(self) -> None:
        """Make everything anew, so that each run starts from the same state."""
        shutil.rmtree(self.root, ignore_errors=True)
        self.root.mkdir(parents=True)
        random = Random(0)
        self.git("init", "-q", "-b", "main")
        self.git("config", "user.name", "Developer")
        self.git("config", "user.email", "developer@example.com")
        self._write(".gitignore", "data/\nlogs/\nnotes/\narchive/\nout/\n")
        self._write("README.md", f"# Shop\n\n{_text(random, 110)}\n")
        self._write("config.json", json.dumps({"port": 8080, "currency": "EUR", "timeout": 30}, indent=2) + "\n")
        self._write("CHANGELOG.md", "# Changelog\n\n## 1.0.0\n\n- First release.\n")
        for subject in ("Start the shop", "Add refunds", "Rework the checkout"):
            for module in _MODULES:
                self._write(f"src/{module}.py", "".join(_function(random) for _ in range(14)))
            self.git("add", ".")
            self.git("commit", "-q", "-m", subject)
        self._write("src/cart.py", (self.root / "src/cart.py").read_text(encoding="utf-8") + _function(random))
        self._write("data/issues.json", json.dumps([_issue(random, n) for n in range(1, 71)], indent=2))
        self._write("data/customers.json", json.dumps(_customers(random), indent=2))
        self._write("logs/server.log", "".join(_log_line(random, n) for n in range(420)))
        for number in range(24):
            self._write(f"notes/{2025 + number % 2}-{number // 2 + 1:02}-standup.md", _text(random, 60))
        for folder in ("archive", "out"):
            (self.root / folder).mkdir()
        self.graph.write_text("\n".join(map(json.dumps, _graph(random))), encoding="utf-8")

    def git(self, *arguments: str) -> str:
        when = "2026-03-02T10:00:00Z"
        env = os.environ | {"GIT_AUTHOR_DATE": when, "GIT_COMMITTER_DATE": when, "GIT_CONFIG_GLOBAL": os.devnull}
        return subprocess.run(
            ["git", *arguments], cwd=self.root, env=env, check=True, capture_output=True, encoding="utf-8"
        ).stdout

    def read(self, name: str) -> str:
        return (self.root / name).read_text(encoding="utf-8")

    def entities(self) -> list[dict]:
        rows = map(json.loads, self.graph.read_text(encoding="utf-8").splitlines())
        return [row for row in rows if row["type"] == "entity"]

    def _write(self, name: str, text: str) -> None:
        (self.root / name).parent.mkdir(exist_ok=True)
        (self.root / name).write_text(text, encoding="utf-8", newline="\n")


def _text(random: Random, words: int) -> str:
    return " ".join(random.choice(_FILLERS if n % 2 else _WORDS) for n in range(words)).capitalize() + "."


def _function(random: Random) -> str:
    first, second, third = random.sample(_WORDS, 3)
    return f'def {first}_{second}({third}):\n    """{_text(random, 7)}"""\n    return {third}.{first}()\n\n\n'


def _issue(random: Random, number: int) -> dict:
    return {
        "number": number,
        "title": _text(random, 5),
        "state": random.choice(("open", "closed", "closed")),
        "labels": random.sample(("bug", "docs", "feature", "question", "performance", "design"), 2),
        "author": random.choice(_FIRST).lower(),
        "created_at": f"2026-{random.randint(1, 12):02}-{random.randint(1, 28):02}T09:00:00Z",
        "body": _text(random, random.randint(20, 70)),
    }


def _customers(random: Random) -> list[dict]:
    names = random.sample([f"{first} {last}" for first in _FIRST for last in _LAST], 80)
    return [
        {
            "name": name,
            "email": f"{name.lower().replace(' ', '.')}@example.com",
            "plan": random.choice(("free", "team", "business")),
            "note": _text(random, 12),
        }
        for name in names
    ]


def _log_line(random: Random, number: int) -> str:
    level = "ERROR" if number % 70 == 33 else random.choice(("INFO", "INFO", "DEBUG", "WARN"))
    return f"2026-03-02T10:{number // 60:02}:{number % 60:02}Z {level} {random.choice(_MODULES)}: {_text(random, 8)}\n"


def _graph(random: Random) -> list[dict]:
    leads = [
        {
            "type": "entity",
            "name": f"{last} {trade}",
            "entityType": "lead",
            "observations": [f"status: {random.choice(('new', 'talking', 'won', 'won', 'lost'))}", _text(random, 14)],
        }
        for last in _LAST
        for trade in ("Bakery", "Books", "Cycles", "Dental", "Freight", "Garden", "Hotel", "Print", "Studio", "Tools")
    ]
    team = [
        {"type": "entity", "name": name, "entityType": "colleague", "observations": [fact]}
        for name, fact in (("Mona", "Works from Tokyo"), ("Nils", "Owns billing"), ("Oda", "Works from Berlin"))
    ]
    return leads + team
