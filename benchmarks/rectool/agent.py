"""A plan-and-execute agent. Its prompt is the same in every mode, but for the tools that the connection lists.

It speaks plain JSON, not an endpoint's own tool calling, so that any chat model can be measured.
"""

from __future__ import annotations

from benchmarks.rectool.chat import Chat, ContextFull, record
from benchmarks.rectool.connections import Connection, text_of
from benchmarks.rectool.episode import Episode
from benchmarks.rectool.tasks.task import Task
from mcpproxy.core.types import compact

MAX_TURNS = 10
MAX_CALLS = 6

# The prompts show no example, because small models copy one word for word.
_SYSTEM = """You answer a person's request with the help of tools. You cannot ask them anything: where they are vague, \
take the most sensible reading. When a tool returns several things, they come up in that order.

Tools:
{tools}

Reply each time with one JSON object."""
_ASK_PLAN = 'Which tools will you use, and for what? Reply with "plan", an array of short sentences.'
_ASK_CALLS = (
    'Now call tools. Reply with "calls", an array of up to {limit} objects, each with a tool\'s "name" and its '
    '"inputs". Calls in one reply cannot see each other\'s results.'
)
_ANSWER_FORM = '"answer", an array with one id, link, number or word from the results for each numbered question.'
_PLAN = record(plan={"type": "array", "items": {"type": "string"}, "minItems": 1, "maxItems": 8})
_ANSWER = record(answer={"type": "array", "items": {"type": "string"}, "minItems": 1, "maxItems": 3})


async def solve(
    chat: Chat, connection: Connection, task: Task, max_turns: int = MAX_TURNS, max_calls: int = MAX_CALLS
) -> Episode:
    """One turn to plan, then turns of calls; the last turn must answer."""
    episode = Episode(task.id)
    tools = "\n".join(
        compact({key: tool.get(key) for key in ("name", "description", "inputSchema")}) for tool in connection.tools
    )
    messages = [{"role": "system", "content": _SYSTEM.format(tools=tools)}]
    # As in an endpoint's own tool calling, only a listed tool can be named. Its inputs are free.
    call = record(name={"enum": [tool["name"] for tool in connection.tools]}, inputs={"type": "object"})
    calls = record(calls={"type": "array", "items": call, "minItems": 1, "maxItems": max_calls})

    async def ask(prompt: str, schema: dict) -> dict:
        messages.append({"role": "user", "content": prompt})
        reply = await chat.ask(messages, schema)
        messages.append({"role": "assistant", "content": reply.text})
        episode.turns += 1
        episode.prompt_tokens += reply.prompt_tokens
        episode.completion_tokens += reply.completion_tokens
        episode.replies.append(reply.text)
        return reply.value or {}

    try:
        episode.plan = _strings((await ask(f"{task.prompt}\n{_ASK_PLAN}", _PLAN)).get("plan"))
        reply = await ask(_ASK_CALLS.format(limit=max_calls), calls)
        while (reply.get("calls") or "answer" not in reply) and episode.turns < max_turns:
            results = await _execute(episode, connection, reply.get("calls"), max_calls)
            if episode.turns == max_turns - 1:
                reply = await ask(f"{results}\nNo calls are left. Reply with {_ANSWER_FORM}", _ANSWER)
            else:
                prompt = f'{results}\nReply with more "calls", or if you are done with {_ANSWER_FORM}'
                reply = await ask(prompt, {"type": "object", "anyOf": [calls, _ANSWER]})
    except ContextFull:
        episode.ended = "out of context"
    else:
        if "answer" in reply:
            episode.answer, episode.ended = _strings(reply["answer"]), "answered"
    return episode


async def _execute(episode: Episode, connection: Connection, calls: object, limit: int) -> str:
    if not isinstance(calls, list) or not calls or not all(map(_well_formed, calls)):
        return "That reply was not valid, and no tool was called."
    lines = []
    for call in calls[:limit]:
        result = await episode.perform(connection, call["name"], call.get("inputs", {}))
        lines.append(f"{call['name']} {'failed' if result.get('isError') else 'returned'}: {text_of(result)}")
    if len(calls) > limit:
        lines.append(f"Only the first {limit} calls were made.")
    return "\n".join(lines)


def _well_formed(call: object) -> bool:
    return isinstance(call, dict) and isinstance(call.get("name"), str) and isinstance(call.get("inputs", {}), dict)


def _strings(value: object) -> list[str]:
    return [str(item) for item in (value if isinstance(value, list) else [value]) if item is not None]
