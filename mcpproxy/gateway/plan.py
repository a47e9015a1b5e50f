"""Runs the `calls` of use_tool: each step at most once, as soon as those that it depends on have succeeded."""

from __future__ import annotations

import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Literal

import anyio

from mcpproxy.core.errors import InvalidRequest, NeedsApproval, NeedsAuthorization, OutcomeUnknown, ProxyError, Ran
from mcpproxy.core.types import Json, compact, text_block
from mcpproxy.gateway.references import Reference, Source, substitute
from mcpproxy.gateway.steps import Step, read_steps

log = logging.getLogger(__name__)

Call = Callable[[str, object], Awaitable[Json]]
Shrink = Callable[[Json], Json]


@dataclass(frozen=True)
class _Outcome:
    status: Literal["ok", "error", "skipped"]
    result: Json
    ran: Ran
    needs_person: bool = False


async def run_plan(calls: object, call: Call, *, shrink: Shrink | None = None) -> Json:
    """Run a plan through `call`, and return one tool result, which is an error only if no step succeeded.

    `shrink` cuts what is shown of a step; references see the whole result.
    Raises InvalidRequest, before anything runs, for a plan that is malformed or too large.
    """
    steps = read_steps(calls)
    outcomes = await _Run(steps, call).finish()
    entries = []
    media: list[Json] = []
    for step in steps:
        outcome = outcomes[step.id]
        shown = _lift_media(outcome.result, media)
        entries.append({"id": step.id, "status": outcome.status, "result": shrink(shown) if shrink else shown})
    content = [text_block(compact({"results": entries})), *media]
    if any(outcome.needs_person for outcome in outcomes.values()):
        content.append(text_block(_resume_note(outcomes)))
    return {"content": content, "isError": all(outcome.status != "ok" for outcome in outcomes.values())}


class _Run:
    def __init__(self, steps: list[Step], call: Call) -> None:
        self._steps = steps
        self._call = call
        self._done = {step.id: anyio.Event() for step in steps}
        self._outcomes: dict[str, _Outcome] = {}
        self._sources: dict[str, Source] = {}

    async def finish(self) -> dict[str, _Outcome]:
        async with anyio.create_task_group() as tasks:
            for step in self._steps:
                tasks.start_soon(self._take, step)
        return {step.id: self._outcomes[step.id] for step in self._steps}

    async def _take(self, step: Step) -> None:
        for other in step.waits_for:
            await self._done[other].wait()
        if failed := [other for other in step.waits_for if self._outcomes[other].status != "ok"]:
            reason = text_block(f"Not run: it depends on {', '.join(failed)}, which did not succeed.")
            outcome = _Outcome("skipped", {"content": [reason], "isError": True}, "no")
        else:
            outcome = await self._attempt(step)
        self._outcomes[step.id] = outcome
        self._sources[step.id] = Source(outcome.result)
        self._done[step.id].set()

    async def _attempt(self, step: Step) -> _Outcome:
        try:
            result = await self._call(step.name, substitute(step.inputs, self._resolve))
        except ProxyError as error:
            return _Outcome("error", error.result(), error.ran, isinstance(error, NeedsApproval | NeedsAuthorization))
        except Exception as error:
            # Letting it out would cancel the other steps and hide which of them had run.
            log.exception("Step %s of a plan failed unexpectedly", step.id)
            message = f"{step.name} failed inside the proxy ({type(error).__name__}). Check whether it ran."
            return _Outcome("error", OutcomeUnknown(message).result(), "unknown")
        return _Outcome("error" if result.get("isError") else "ok", result, "yes")

    def _resolve(self, reference: Reference) -> Any:
        try:
            return self._sources[reference.step].at(reference.path)
        except LookupError as error:
            raise InvalidRequest(
                f"Call {reference.step} has nothing at {reference.path}: {error}. "
                f"Don't repeat {reference.step}; copy the value from its result."
            ) from error


def _lift_media(result: Json, media: list[Json]) -> Json:
    """Move a result's binary blocks to `media`, leaving their place in the reply behind."""
    content = []
    places: dict[str, str] = {}
    for block in result.get("content") or ():
        if data := _binary(block):
            media.append(block)
            places[data] = f"[{block.get('type')}: block {len(media) + 1} of this reply]"
            block = text_block(places[data])
        content.append(block)
    if not places:
        return result
    # Some servers repeat the same bytes in their structured result.
    return {**_swap(result, places), "content": content}


def _binary(block: object) -> str | None:
    """The base64 of an image, a sound or an embedded file."""
    match block:
        case {"type": "image" | "audio", "data": str(data)} | {"type": "resource", "resource": {"blob": str(data)}}:
            return data
    return None


def _swap(value: Any, places: dict[str, str]) -> Any:
    if isinstance(value, dict):
        return {key: _swap(item, places) for key, item in value.items()}
    if isinstance(value, list):
        return [_swap(item, places) for item in value]
    return places.get(value, value) if isinstance(value, str) else value


def _resume_note(outcomes: dict[str, _Outcome]) -> str:
    def ids(wanted: Callable[[_Outcome], bool]) -> str:
        return ", ".join(step_id for step_id, outcome in outcomes.items() if wanted(outcome))

    sentences = [f"This plan stopped for the user's consent at: {ids(lambda outcome: outcome.needs_person)}."]
    if ran := ids(lambda outcome: outcome.ran == "yes"):
        sentences.append(f"Already run, and must not be repeated: {ran}.")
    if unknown := ids(lambda outcome: outcome.ran == "unknown"):
        sentences.append(f"May have run, so check before repeating: {unknown}.")
    if waiting := ids(lambda outcome: outcome.ran == "no"):
        sentences.append(f"Not run: {waiting}. Once the user has agreed, send only these.")
        if ran:
            sentences.append("Replace each $from that names a finished call with its value, and drop it from `after`.")
    return " ".join(sentences)
