"""A chat model grades what rules can't. Its rubric is shuffled, because a judge favours what it reads first or last."""

from __future__ import annotations

from contextlib import suppress
from random import Random

from benchmarks.rectool.chat import Chat, ContextFull, record
from benchmarks.rectool.episode import Episode
from benchmarks.rectool.metrics import mean
from benchmarks.rectool.tasks.task import Task
from mcpproxy.core.types import compact

SHUFFLES = 3
MAX_RESULT_CHARACTERS = 400
CRITERIA = {
    "parameters": "the inputs of the calls match what the person asked for",
    "dependency_awareness": "calls that need another call's result come after it and use it",
    "grounding": "the answer is taken from the results of the calls",
}
_GRADES = (1, 2, 3, 4, 5)


async def grade(chat: Chat, task: Task, episode: Episode, shuffles: int = SHUFFLES) -> dict[str, float | None]:
    """Each criterion from 0 to 1, averaged over the shuffles; None if the judge never gave a usable grade."""
    # The transcript comes first, so that an endpoint can cache it across the shuffles.
    transcript = _transcript(task, episode)
    verdicts = []
    for order in _orders(task, shuffles):
        rubric = "\n".join(f"- {name}: {CRITERIA[name]}" for name in order)
        prompt = (
            f"{transcript}\n\nGrade the assistant from 1 (never true) to 5 (always true) on each point.\n{rubric}\n"
            "Reply with one JSON object of the grades."
        )
        schema = record(**{name: {"type": "integer", "enum": list(_GRADES)} for name in order})
        with suppress(ContextFull):
            verdicts.append((await chat.ask([{"role": "user", "content": prompt}], schema)).value or {})
    return {name: mean((v[name] - 1) / 4 for v in verdicts if v.get(name) in _GRADES) for name in CRITERIA}


def _orders(task: Task, count: int) -> list[list[str]]:
    """Rotations of a shuffled order, so that over three prompts each criterion stands in each place."""
    names = Random(task.id).sample(list(CRITERIA), len(CRITERIA))
    return [names[turn % len(names) :] + names[: turn % len(names)] for turn in range(count)]


def _transcript(task: Task, episode: Episode) -> str:
    lines = [f"A person asked: {task.request}", "A correct solution:"]
    lines += [f"{step['id']}: {step['name']} {compact(step['inputs'])}" for step in task.workflow]
    lines.append("The assistant's calls:" if episode.calls else "The assistant made no calls.")
    for call in episode.calls:
        outcome = f"{call.status}: {call.result[:MAX_RESULT_CHARACTERS]}"
        lines.append(f"turn {call.turn}: {call.name} {compact(call.inputs)} -> {outcome}")
    return "\n".join([*lines, f"The assistant's answer: {compact(episode.answer)}"])
