"""Sums over the activity log."""

from __future__ import annotations

import statistics
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from mcpproxy.core.types import Json

COUNTING = (
    "Counted once for each client session that searched, in bytes of JSON: the definitions of all the tools that it "
    "could use, less the proxy's own tool list and all its search replies. A client sends that context again with "
    "every request, and some load definitions lazily themselves, so this is neither a bill nor a token count."
)
# These wait for the person, and say nothing about the tool.
_NOT_FAILURES = ("ok", "needs_approval", "needs_authorization", "declined", "cancelled")


@dataclass
class _ToolSums:
    calls: int = 0
    failures: int = 0
    times: list[float] = field(default_factory=list)
    sizes: list[int] = field(default_factory=list)


def summarize(events: Sequence[Json]) -> Json:
    searches = [event for event in events if event["kind"] == "search"]
    calls = [event for event in events if event["kind"] == "call"]
    shown = {event.get("query_id"): event.get("tools", []) for event in searches}
    by_tool: defaultdict[str, _ToolSums] = defaultdict(_ToolSums)
    failures: Counter[str] = Counter()
    followed = found = 0
    # One pass in the log's order, since there may be 50,000.
    for call in calls:
        name, outcome, query_id = call.get("tool", ""), call.get("outcome"), call.get("query_id")
        sums = by_tool[name]
        sums.calls += 1
        if outcome != "ok" and is_failure(call):
            sums.failures += 1
            failures[call["outcome"]] += 1
        if outcome in ("ok", "tool_error") and "ms" in call:
            sums.times.append(call["ms"])
        if size := call.get("result_bytes"):
            sums.sizes.append(size)
        if query_id and query_id in shown:
            followed += 1
            found += name in shown[query_id]
    return {
        "since": events[0]["time"] if events else None,
        "searches": len(searches),
        "calls": len(calls),
        "calls_after_search": followed,
        "calls_of_a_found_tool": found,
        "tools": sorted((_tool(name, own) for name, own in by_tool.items()), key=lambda row: -row["calls"]),
        "costly": _costly(by_tool),
        "failures": dict(failures.most_common()),
        "context": _context(searches),
    }


def is_failure(event: Json) -> bool:
    return bool(event["kind"] == "call" and event.get("outcome", "ok") not in _NOT_FAILURES)


def _costly(by_tool: Mapping[str, _ToolSums]) -> list[Json]:
    """The tools whose results were largest in all, as their servers sent them."""
    rows = [(name, sums.sizes) for name, sums in by_tool.items() if sums.sizes]
    return [
        {"name": name, "results": len(own), "total_bytes": sum(own), "largest_bytes": max(own)}
        for name, own in sorted(rows, key=lambda row: -sum(row[1]))
    ]


def _tool(name: str, sums: _ToolSums) -> Json:
    median = round(statistics.median(sums.times), 1) if sums.times else None
    return {"name": name, "calls": sums.calls, "failures": sums.failures, "median_ms": median}


def _context(searches: Sequence[Json]) -> Json:
    # A search from a terminal fills no model's context.
    counted = [search for search in searches if search.get("client") != "terminal"]
    last = {search["session"]: search for search in counted}.values()
    direct = sum(search.get("catalog_bytes", 0) for search in last)
    proxied = sum(search.get("listed_bytes", 0) for search in last) + sum(s.get("reply_bytes", 0) for s in counted)
    return {
        "sessions": len(last),
        "direct_bytes": direct,
        "proxied_bytes": proxied,
        "saved_bytes": direct - proxied,
        "counting": COUNTING,
    }
