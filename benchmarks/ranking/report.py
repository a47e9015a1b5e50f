"""The accuracy and `match` tables of docs/ranking.md, all on the plain call.

python benchmarks/ranking/report.py SET_DIR...

It gives the figures of `mcpproxy eval`, and adds what becomes of a task when its app is taken away.
"""

from __future__ import annotations

import sys
from collections import defaultdict
from pathlib import Path

from harness import TaskSet, header, outcomes, percent, row

from mcpproxy.evaluation.metrics import Outcome, summarise

# The tasks of a set that are searched for again without their apps.
REMOVALS = 250
COLUMNS = ("first", "hit_listed", "needs_listed", "false_abstention", "trust", "caution")


def without_their_apps(tasks: TaskSet) -> list[Outcome]:
    servers = {tool.full_name: tool.server for tool in tasks.index.tools}
    by_apps = defaultdict(list)
    for query in tasks.of_kind("single", REMOVALS) or tasks.of_kind("multi", REMOVALS):
        by_apps[frozenset(servers[name] for need in query.needs for name in need)].append(query)
    found = []
    for apps, queries in by_apps.items():
        if visible := frozenset(name for name, server in servers.items() if server not in apps):
            found += outcomes(tasks.view(visible), queries)
    return found


def cells(found: list[Outcome], names: tuple[str, ...]) -> list[str]:
    summary = summarise(found)
    return [percent([summary[name]["value"]]) if name in summary else "" for name in names]


def main() -> None:
    header("set", "tasks", "first, by the first stage", *COLUMNS, "good without its app")
    for tasks in (TaskSet.read(Path(name)) for name in sys.argv[1:]):
        early, found = outcomes(tasks.whole, tasks.queries, rerank=False), outcomes(tasks.whole, tasks.queries)
        removed = without_their_apps(tasks)
        for group in (None, *sorted({query.group for query in tasks.queries if query.group})):
            own = [[o for o in some if group in (None, o.query.group)] for some in (early, found, removed)]
            label = f"… {group}" if group else tasks.name
            good = percent([outcome.match == "good" for outcome in own[2]])
            row(label, len(own[1]), *cells(own[0], ("first",)), *cells(own[1], COLUMNS), good)


if __name__ == "__main__":
    main()
