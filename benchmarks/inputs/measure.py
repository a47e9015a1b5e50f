"""The time and memory of input checking, and how long it holds up the event loop.

python benchmarks/inputs/measure.py [--against CHECKOUT]

Times are the process's CPU time, so that other work on the machine does not count.
Each case runs in a process of its own. With --against, another checkout's `check_inputs` takes the same cases.
One without bounds needs minutes for that, and 6 GB for the recursive union.
"""

from __future__ import annotations

import argparse
import asyncio
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

CELL = {"anyOf": [{"type": kind} for kind in ("string", "number", "boolean", "null")]}
TABLE = {"type": "object", "properties": {"rows": {"type": "array", "items": {"type": "array", "items": CELL}}}}
CASES = ("table", "table x 10", "table, one wrong cell", "table, every cell wrong", "recursive union", "small")


def case(name: str) -> tuple[Any, Any]:
    if name == "small":
        return {"type": "object", "properties": {"path": {"type": "string"}}}, {"path": "a.txt"}
    if name == "recursive union":
        node = {"$ref": "#/$defs/node"}
        forms = [{"type": "object", "properties": {"in": node, "op": {"const": n}}} for n in range(12)]
        value: Any = "x" * 100_000
        for _ in range(6):
            value = {"op": 99, "in": value}
        return {"type": "object", "properties": {"x": node}, "$defs": {"node": {"anyOf": forms}}}, {"x": value}
    row = [[]] * 20 if "every" in name else ["text", 1.5, True, None] * 5
    rows: list[list[Any]] = [list(row) for _ in range(20_000 if "10" in name else 2000)]
    if "one" in name:
        rows[-1][-1] = {}
    return TABLE, {"rows": rows}


async def measure(name: str) -> dict[str, float]:
    import resource

    from mcpproxy.policy import arguments

    schema, inputs = case(name)
    tool = arguments.Tool("app", {"name": "go", "inputSchema": schema})
    checker = arguments.InputChecker() if hasattr(arguments, "InputChecker") else None
    gaps = [0.0]

    async def check(value: object) -> float:
        began = time.process_time()
        try:
            await checker.check(tool, value) if checker else arguments.check_inputs(tool, value)
        except arguments.InvalidInputs:
            await asyncio.sleep(0)
        return time.process_time() - began

    async def tick() -> None:
        while True:
            began = time.process_time()
            await asyncio.sleep(0.001)
            gaps.append(time.process_time() - began)

    await check({"rows": 1, "x": 1, "path": 1})
    ticking, times = asyncio.create_task(tick()), list[float]()
    while len(times) < 21 and sum(times) < 2:
        await asyncio.sleep(0.005)
        times.append(await check(inputs))
    await asyncio.sleep(0.005)
    ticking.cancel()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return {"cpu ms": statistics.median(times) * 1000, "longest stall ms": max(gaps) * 1000, "peak MB": peak}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path)
    parser.add_argument("--case", choices=CASES, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.case:
        print(json.dumps(asyncio.run(measure(options.case))))
        return
    for name in CASES:
        for checkout in filter(None, (Path(__file__).parents[2], options.against)):
            env = {**os.environ, "PYTHONPATH": str(checkout)}
            figures = json.loads(subprocess.check_output([sys.executable, __file__, "--case", name], env=env))
            print(
                f"{name:25} {checkout.name:12}", *(f"{value:9.2f} {key}" for key, value in figures.items()), flush=True
            )


if __name__ == "__main__":
    main()
