"""Grows a random workflow backwards from what is asked for, with the sentences that ask for it."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from random import Random

from benchmarks.rectool.sandbox.world import DOMAINS, LANDMARKS, World
from benchmarks.rectool.tasks.operations import OPERATIONS, Operation, port_of
from benchmarks.rectool.tasks.slots import Choice, Scene

MAX_STEPS = 6
_PATHS = {"list": "/ids", "url": "/urls/0"}
_LINKED_WORDS = {"list": "those", "url": "that article"}
# What is asked for may stand anywhere near the top of a list, so that taking its first entry does not pay.
_PLACES = ("first", "second", "third", "fourth")
_FORMS = {
    "/urls/0": "the first link",
    "/phone": "a phone number",
    "/most_criticized": "one aspect, as the tool names it",
}
_FORMS["/quietest_hour"] = "an hour of the 24-hour clock"
_LEAD = re.compile("^(?:Also|Another thing|Separately): ")
_SHARED_WORDS = {"list": "the options before that last step", "item": "that same one", "url": "that same article"}


class DeadEnd(Exception):
    """The random choices so far lead to no workflow."""


@dataclass
class Draft:
    """A workflow and its request, whose sentences have a {parameter} for each choice."""

    domain: str
    workflow: list[dict] = field(default_factory=list)
    sentences: list[tuple[str | None, str, dict[str, str]]] = field(default_factory=list)
    """The step that a sentence belongs to, its template, and the words that never blur."""
    choices: dict[tuple[str, str], Choice] = field(default_factory=dict)
    answers: dict[str, str] = field(default_factory=dict)
    """For each step that is asked for, the path of the answer in its result."""

    def request(self, blurred: dict[tuple[str, str], str] | None = None) -> str:
        return " ".join(sentence for _, sentence in self._worded(blurred))

    def questions(self, blurred: dict[tuple[str, str], str] | None = None) -> list[str]:
        """For each answer, the sentence that asks for it and the form that it takes."""
        sentences = dict(self._worded(blurred))
        return [f'"{_LEAD.sub("", sentences[step])}" ({_form(path)})' for step, path in self.answers.items()]

    def _worded(self, blurred: dict[tuple[str, str], str] | None) -> list[tuple[str | None, str]]:
        wordings = {key: choice.plain for key, choice in self.choices.items()} | (blurred or {})
        worded = []
        for step, template, words in self.sentences:
            own = {name: text for (owner, name), text in wordings.items() if owner == step}
            worded.append((step, " ".join(template.format_map(words | own).split())))
        return worded


def _form(path: str) -> str:
    return "an id" if path.startswith("/ids/") else _FORMS.get(path, "a number")


def synthesize(world: World, random: Random, level: int) -> Draft:
    """A draft that aims at `level`. It may come out at another, or fail to run; the judge sees to that."""
    domain = random.choice(list(DOMAINS))
    builder = _Builder(
        world, Scene(random, domain, random.choice(list(world.users.values())), random.choice(LANDMARKS))
    )
    if level <= 2:
        for _ in range(1 if level == 1 else random.choice((2, 2, 3))):
            builder.ask(depth=0)
        return builder.draft
    last = builder.ask(depth=random.randint(1, 3))
    if level == 4:
        # With neither, the workflow is mixed only if a step joins two others.
        shape = random.choice(("fork", "beside", "neither"))
        if shape == "fork":
            builder.fork(last)
        elif shape == "beside":
            builder.ask(depth=random.randint(0, 1))
    return builder.draft


class _Builder:
    def __init__(self, world: World, scene: Scene) -> None:
        self.draft = Draft(scene.domain)
        self._world, self._scene, self._random = world, scene, scene.random
        self._unused = [operation for operation in OPERATIONS if scene.domain in operation.domains]
        self._stated: dict[str, dict | str] = {}
        """The user and the point are said once: as literal inputs, or as the id of the step that looks them up."""
        self._feeds: dict[str, dict[str, str]] = {}
        self._places: dict[str, int] = {}
        """For a step that gives one item to others, its place in that step's list."""
        self._lead = ""

    def ask(self, depth: int) -> str:
        self._lead = self._random.choice(("Also:", "Another thing:")) if self.draft.workflow else ""
        operation = self._take(lambda op: op.answer and (op.ports or not depth))
        return self._answered(operation, self._add(operation, depth))

    def fork(self, sibling: str) -> None:
        """Ask for one more thing from a step that `sibling` draws on."""
        port, producer = self._random.choice(list(self._feeds[sibling].items()))
        self._lead = "Separately:"
        operation = self._take(lambda op: op.answer and port in op.ports)
        self._answered(operation, self._add(operation, 0, {port: producer}))

    def _answered(self, operation: Operation, step: str) -> str:
        self.draft.answers[step] = operation.answer
        if operation.answer == "/ids/0":
            place = self._random.randrange(len(_PLACES))
            self.draft.answers[step] = f"/ids/{place}"
            _, template, words = self.draft.sentences[-1]
            self.draft.sentences[-1] = step, f"{template} Give me the {_PLACES[place]} that comes up.", words
        return step

    def _take(self, fits) -> Operation:
        candidates = list(filter(fits, self._unused))
        if not candidates:
            raise DeadEnd
        chosen = self._random.choice(candidates)
        self._unused = [operation for operation in self._unused if operation.tool != chosen.tool]
        return chosen

    def _add(self, operation: Operation, depth: int, shared: dict[str, str] | None = None) -> str:
        inputs, feeds, words = {}, {}, {"city": self._scene.user.city}
        for port in operation.ports:
            parameters = [name for name in operation.schema["properties"] if port_of(name) == port]
            if shared and port in shared:
                source, words[port] = shared[port], _SHARED_WORDS.get(port, "")
            else:
                source, words[port] = self._source(port, parameters, depth)
            if isinstance(source, str):
                feeds[port] = source
                paths = _PATHS | {"item": f"/ids/{self._places.get(source)}"}
                source = {name: {"$from": source, "path": paths.get(port, f"/{name}")} for name in parameters}
            inputs |= source
        if len(self.draft.workflow) == MAX_STEPS:
            raise DeadEnd
        step = f"s{len(self.draft.workflow) + 1}"
        for name, slot in operation.slots.items():
            if name in operation.schema["required"] or self._random.random() < 0.5:
                self.draft.choices[step, name] = choice = slot(self._scene)
                inputs[name] = choice.value
            else:
                words[name] = ""
        self._feeds[step] = feeds
        self.draft.workflow.append({"id": step, "name": operation.full_name, "inputs": inputs})
        self._say(self._random.choice(operation.sentences), step, words)
        return step

    def _source(self, port: str, parameters: list[str], depth: int) -> tuple[dict | str, str]:
        """Literal inputs or a new step for a port, and the words that stand for it."""
        if port in self._stated:
            return self._stated[port], ""
        if depth:
            source = self._add(self._take(lambda op: port in op.gives), depth - 1)
            words = _LINKED_WORDS.get(port, "")
            if port == "item":
                self._places[source] = self._random.randrange(len(_PLACES))
                words = f"the {_PLACES[self._places[source]]} of those"
        else:
            values, words = self._literal(port)
            source = dict(zip(parameters, values, strict=True))
        if port in ("user", "point"):
            self._stated[port] = source
        return source, words

    def _literal(self, port: str) -> tuple[list, str]:
        scene, noun = self._scene, DOMAINS[self._scene.domain].noun
        if port == "user":
            self._say(f"My account is {scene.user.id}.")
            return [scene.user.id], ""
        if port == "point":
            latitude, longitude = self._world.landmarks[scene.user.city, scene.landmark]
            self._say(f"I'm at {latitude}, {longitude}.")
            return [latitude, longitude], ""
        shelf = self._world.shelf(scene.domain, scene.user.city, self._random.choice(DOMAINS[scene.domain].categories))
        if port == "url":
            url = next(page.url for page in self._world.pages.values() if page.picks[0] in shelf)
            return [url], url
        ids = [item.id for item in self._random.sample(shelf, 5)]
        if port == "item":
            return [ids[0]], f"{noun} {ids[0]}"
        return [ids], f"the {noun} shortlist {', '.join(ids)}"

    def _say(self, template: str, step: str | None = None, words: dict[str, str] | None = None) -> None:
        self.draft.sentences.append((step, f"{self._lead} {template}", words or {}))
        self._lead = ""
