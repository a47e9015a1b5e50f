"""Puts a set's queries through the ranker that serve uses, one stage at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from mcpproxy.core.errors import ProxyError
from mcpproxy.core.types import Json, compact
from mcpproxy.evaluation.metrics import Outcome, summarise
from mcpproxy.evaluation.sets import Query
from mcpproxy.gateway.select_reply import build_results
from mcpproxy.search.hits import Stage
from mcpproxy.search.ranker import Ranker
from mcpproxy.search.task_search import trim

REPORT_VERSION = 1
DEPTH = 10


def outcome(ranker: Ranker, query: Query, stage: Stage, visible: frozenset[str] | None = None) -> Outcome:
    ranked = ranker.rank([query.text], visible, DEPTH, stage=stage)
    if stage != "keyword" and ranked.ranking != "full":
        raise ProxyError(f"The set cannot be ranked in full. {ranked.note}")
    result = ranked.results[0]
    short = trim(result)
    reply = {"ranking": ranked.ranking, "results": build_results(replace(ranked, results=[short]))}
    top, listed = ([hit.tool.full_name for hit in hits] for hits in (result.hits, short.hits))
    return Outcome(query, result.match, top, listed, len(compact(reply).encode(errors="replace")))


def run(
    ranker: Ranker, queries: Sequence[Query], stages: Sequence[Stage], progress: Callable[[int, int], None]
) -> Json:
    """Figures for each stage. Groups and misses are those of the last."""
    outcomes: dict[Stage, list[Outcome]] = {stage: [] for stage in stages}
    for done, query in enumerate(queries, 1):
        for stage in stages:
            outcomes[stage].append(outcome(ranker, query, stage))
        progress(done, len(queries))
    last = outcomes[stages[-1]]
    groups = sorted({query.group for query in queries if query.group})
    return {
        "version": REPORT_VERSION,
        "queries": len(queries),
        "stages": {stage: summarise(found) for stage, found in outcomes.items()},
        "groups": {group: summarise([o for o in last if o.query.group == group]) for group in groups},
        "misses": [_miss(o) for o in last if o.missed()],
    }


def _miss(found: Outcome) -> Json:
    query = found.query
    wanted = [sorted(need) for need in query.needs]
    return {"id": query.id, "query": query.text, "wanted": wanted, "got": found.top[:5], "match": found.match}
