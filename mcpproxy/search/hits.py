"""What a search returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from mcpproxy.core.types import Tool

Match = Literal["good", "weak", "none"]
Ranking = Literal["full", "partial", "keyword"]
Stage = Literal["keyword", "first", "both"]


@dataclass(frozen=True)
class Hit:
    """A tool that was found, with each stage's score."""

    tool: Tool
    scores: dict[str, float]
    named: bool = False
    """The task asked for this tool by its name."""


@dataclass(frozen=True)
class TaskResult:
    """What was found for one task."""

    task: str
    match: Match
    hits: list[Hit]
    best: Tool | None
    """The top tool, even when none is listed."""
    trimmed: bool = False
    """No limit was given, so the ranker chose how many to list, and the reply should be as small as is useful."""
    several_steps: bool = False
    only_names: bool = False
    """The task is nothing but tools' names."""
    vector: tuple[float, ...] | None = field(default=None, compare=False, repr=False)
    """The task by the first embedder, at unit length. Plain numbers, since a result may cross to another process."""


@dataclass(frozen=True)
class Ranked:
    """What was found for all the tasks of one search."""

    ranking: Ranking
    note: str | None
    results: list[TaskResult]
