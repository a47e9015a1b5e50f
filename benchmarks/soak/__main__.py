"""Soak the proxy, then time live changes and weigh idle sessions. Exits with 1 if the soak finds a fault."""

import argparse
import statistics
import sys
from pathlib import Path

from benchmarks.soak.live import live_seconds
from benchmarks.soak.load import SAMPLES, new_home, soak
from benchmarks.soak.pings import summary
from benchmarks.soak.sessions import searching_sessions


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    for flag, default in {"--servers": 20, "--in-flight": 50, "--calls": 20_000, "--seed": 1, "--rounds": 10}.items():
        parser.add_argument(flag, type=int, default=default)
    parser.add_argument("--era", choices=("legacy", "modern"), default="legacy", help="the client's era")
    parser.add_argument("--models", type=Path, help="a models folder, for the sessions that search")
    parser.add_argument("--soak-only", action="store_true")
    parser.add_argument("--heavy", action="store_true", help="mix in large inputs, large results and slow hooks")
    given = parser.parse_args()
    if min(given.servers, given.in_flight, given.rounds) < 1 or given.calls < SAMPLES:
        parser.error(f"counts must be positive, and --calls at least {SAMPLES}")

    with new_home() as home:
        sizes = {"servers": given.servers, "in_flight": given.in_flight, "calls": given.calls}
        report = soak(home, **sizes, seed=given.seed, era=given.era, heavy=given.heavy)
    print(f"{given.calls} calls in {report.seconds:.0f} s, {report.kills} servers killed: {dict(report.outcomes)}")
    for sample in report.samples:
        print(" ", sample)
    print(summary(report.pings))
    print("\n".join(report.faults[:20]) or "No fault.", flush=True)
    if not given.soak_only:
        with new_home() as home:
            for kind, times in live_seconds(home, given.rounds).items():
                print(f"{kind}: median {statistics.median(times):.2f} s, longest {max(times):.2f} s")
        with new_home() as home:
            home.env |= {"MCPPROXY_MODELS": str(given.models.resolve())} if given.models else {}
            megabytes, started, ranking = searching_sessions(home, sessions=5, servers=10)
            print(
                f"5 sessions that search 10 servers ({ranking} ranking): {megabytes:.0f} MB, {started} servers started"
            )
    sys.exit(1 if report.faults else 0)


if __name__ == "__main__":
    main()
