"""A finished task, and running its workflow straight on the sandbox's functions."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from benchmarks.rectool.sandbox.tools import TOOLS
from benchmarks.rectool.sandbox.world import World

LEVELS = {1: "one tool", 2: "parallel", 3: "serial", 4: "mixed"}
KINDS = (
    "underspecification",
    "soft contradiction",
    "vague quantifier",
    "preference uncertainty",
    "implicit constraint",
)
UNDERSPECIFIED, CONTRADICTORY, VAGUE, UNCERTAIN, IMPLICIT = KINDS


@dataclass(frozen=True)
class Target:
    """One thing asked for: where the workflow yields it, and the answers that count, the workflow's own first."""

    step: str
    path: str
    accepted: list[str]


@dataclass(frozen=True)
class Task:
    id: str
    level: int
    kind: str
    domain: str
    request: str
    precise: str
    """The request before it was blurred."""
    workflow: list[dict]
    """The `calls` of use_tool, each after those that it depends on."""
    targets: list[Target]
    questions: list[str] = field(default_factory=list)
    """For each target, the words that tell an agent that it counts."""
    waypoints: list[str] = field(default_factory=list)
    """The values found on the way, which an agent may mention beside its answers."""

    @classmethod
    def from_json(cls, entry: dict) -> Task:
        return cls(**entry | {"targets": [Target(**target) for target in entry["targets"]]})

    @property
    def prompt(self) -> str:
        """All that an agent is told."""
        numbered = "".join(f"\n{number}. {question}" for number, question in enumerate(self.questions, 1))
        return f"Request: {self.request}\nAnswer only these, with one value each:{numbered}"

    @property
    def tools(self) -> list[str]:
        return [step["name"] for step in self.workflow]


def links(step: dict) -> dict[str, dict]:
    """The step's parameters that take another step's value."""
    return {key: value for key, value in step["inputs"].items() if isinstance(value, dict) and "$from" in value}


def follow(document: Any, path: str) -> Any:
    for key in path.split("/")[1:]:
        document = document[int(key) if isinstance(document, list) else key]
    return document


def execute(world: World, workflow: list[dict]) -> dict[str, dict]:
    """Each step's result. This shares no code with the proxy's plans, so a replay checks one against the other.

    Raises LookupError when a step finds nothing.
    """
    results: dict[str, dict] = {}
    for step in workflow:
        linked = {key: follow(results[link["$from"]], link["path"]) for key, link in links(step).items()}
        results[step["id"]] = TOOLS[step["name"]].run(world, **step["inputs"] | linked)
        if results[step["id"]].get("ids") == []:
            raise LookupError(f"{step['name']} found nothing")
    return results


def level_of(workflow: list[dict]) -> int:
    ancestors: dict[str, set[str]] = {}
    for step in workflow:
        parents = {link["$from"] for link in links(step).values()}
        ancestors[step["id"]] = parents.union(*(ancestors[parent] for parent in parents))
    ordered_pairs, size = sum(map(len, ancestors.values())), len(workflow)
    if ordered_pairs == 0:
        return 1 if size == 1 else 2
    return 3 if ordered_pairs == size * (size - 1) // 2 else 4
