"""Sums over the activity log."""

from __future__ import annotations

import statistics
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from mcpproxy.core.types import Json

COUNTING = (
    "Counted once for each client session that searched, in bytes of JSON: the definitions of all the tools that it "
    "could use, less the proxy's own tool list and all its search replies. A client sends that context again with "
    "every request, and some load definitions lazily themselves, so this is neither a bill nor a token count."
)
# These wait for the person, and say nothing about the tool.
_NOT_FAILURES = ("ok", "needs_approval", "needs_authorization", "declined", "cancelled")


def summarize(events: Sequence[Json]) -> Json:
    searches = [event for event in events if event["kind"] == "search"]
    calls = [event for event in events if event["kind"] == "call"]
    shown = {event.get("query_id"): event.get("tools", []) for event in searches}
    followed = [call for call in calls if call.get("query_id") and call["query_id"] in shown]
    by_tool: defaultdict[str, list[Json]] = defaultdict(list)
    for call in calls:
        by_tool[call.get("tool", "")].append(call)
    return {
        "since": events[0]["time"] if events else None,
        "searches": len(searches),
        "calls": len(calls),
        "calls_after_search": len(followed),
        "calls_of_a_found_tool": sum(call.get("tool") in shown[call["query_id"]] for call in followed),
        "tools": sorted((_tool(name, own) for name, own in by_tool.items()), key=lambda row: -row["calls"]),
        "costly": _costly(by_tool),
        "failures": _failures(calls),
        "context": _context(searches),
    }


def is_failure(event: Json) -> bool:
    return bool(event["kind"] == "call" and event.get("outcome", "ok") not in _NOT_FAILURES)


def _failures(calls: Sequence[Json]) -> dict[str, int]:
    return dict(Counter(call["outcome"] for call in calls if is_failure(call)).most_common())


def _costly(by_tool: Mapping[str, Sequence[Json]]) -> list[Json]:
    """The tools whose results were largest in all, as their servers sent them."""
    sizes = {
        name: [call["result_bytes"] for call in calls if call.get("result_bytes")] for name, calls in by_tool.items()
    }
    rows = [(name, own) for name, own in sizes.items() if own]
    return [
        {"name": name, "results": len(own), "total_bytes": sum(own), "largest_bytes": max(own)}
        for name, own in sorted(rows, key=lambda row: -sum(row[1]))
    ]


def _tool(name: str, calls: Sequence[Json]) -> Json:
    times = [call["ms"] for call in calls if call.get("outcome") in ("ok", "tool_error") and "ms" in call]
    median = round(statistics.median(times), 1) if times else None
    return {"name": name, "calls": len(calls), "failures": sum(map(is_failure, calls)), "median_ms": median}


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
