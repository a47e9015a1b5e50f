"""Turns whatever a folder holds into scores, and those into Markdown tables by level and kind of ambiguity."""

from __future__ import annotations

from dataclasses import dataclass

from benchmarks.rectool import metrics, retrieval
from benchmarks.rectool.connections import MODES
from benchmarks.rectool.episode import Episode
from benchmarks.rectool.model_judge import CRITERIA
from benchmarks.rectool.replay import VARIANTS
from benchmarks.rectool.store import Folder
from benchmarks.rectool.tasks.task import KINDS, LEVELS, Task

Scores = list[tuple[Task, dict[str, float | None]]]
SETTINGS = {
    "proxy-full": "alone",
    "proxy-keyword": "alone, keywords only",
    "crowded-full": "among 2,000",
    "crowded-keyword": "among 2,000, keywords only",
}
GROUPS = {
    **{f"{level}: {name}": lambda task, level=level: task.level == level for level, name in LEVELS.items()},
    **{kind: lambda task, kind=kind: task.kind == kind for kind in KINDS},
    "all": lambda task: True,
}


@dataclass(frozen=True)
class Results:
    replays: dict[str, Scores]
    searches: dict[str, Scores]
    agents: dict[str, Scores]
    control: Scores
    """The judge's grades for the reference workflows."""


def gather(folder: Folder) -> Results:
    tasks = {task.id: task for task in folder.load_tasks()[1]}
    replays, searches, runs, grades = map(folder.journals, ("replay", "retrieval", "run", "judge"))

    def scored(entries: dict[str, dict], score) -> Scores:
        return [(tasks[name], score(tasks[name], entry)) for name, entry in entries.items()]

    def by_rule(task: Task, entry: dict) -> dict:
        return metrics.score(task, Episode.from_json(entry))

    agents = {}
    for mode in filter(runs.get, MODES):
        graded = grades[mode].entries if mode in grades else {}
        agents[f"{runs[mode].settings['model']}, {MODES[mode]}"] = [
            (task, scores | graded.get(task.id, {}).get("grades", {}))
            for task, scores in scored(runs[mode].entries, by_rule)
        ]
    return Results(
        {variant: scored(replays[variant].entries, by_rule) for variant in filter(replays.get, VARIANTS)},
        {
            SETTINGS[name]: scored(searches[name].entries, lambda task, entry: retrieval.score(task, entry["found"]))
            for name in filter(searches.get, SETTINGS)
        },
        agents,
        scored(grades["reference"].entries, lambda task, entry: entry["grades"]) if "reference" in grades else [],
    )


def by_group(scores: Scores) -> dict[str, Scores]:
    return {name: [row for row in scores if belongs(row[0])] for name, belongs in GROUPS.items()}


def average(scores: Scores, metric: str) -> float | None:
    return metrics.mean(row.get(metric) for _, row in scores)


def markdown(results: Results) -> str:
    sections = []
    if results.replays:
        sections.append(_table("Replayed workflows", results.replays, metrics.SHARES))
    for name, scores in results.searches.items():
        sections.append(_table(f"Retrieval: {name}", by_group(scores), retrieval.SHARES))
    for name, scores in results.agents.items():
        sections.append(_table(f"Agent: {name}", by_group(scores), (*metrics.SHARES, *CRITERIA, *metrics.COUNTS)))
    if results.control:
        sections.append(_table("The judge's control", {"reference workflows": results.control}, tuple(CRITERIA)))
    return "\n".join(sections)


def _table(title: str, rows: dict[str, Scores], columns: tuple[str, ...]) -> str:
    lines = [["", "tasks", *(column.replace("_", " ") for column in columns)], ["---", *["---:"] * (len(columns) + 1)]]
    for name, scores in rows.items():
        if scores:
            lines.append([name, f"{len(scores):,}", *(_cell(column, average(scores, column)) for column in columns)])
    return f"## {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _cell(metric: str, value: float | None) -> str:
    if value is None:
        return "–"
    if metric in ("tokens", "bytes read"):
        return f"{value:,.0f}"
    return f"{value:.1f}" if metric in metrics.COUNTS else f"{100 * value:.1f}"
