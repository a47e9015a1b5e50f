"""python -m benchmarks.permissions PATH_TO_CLAUDE [CASE...]: run every case, or those named."""

import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.permissions.cases import BY_NAME, CASES
from benchmarks.permissions.compare import faults, run


def main(claude, *names):
    failed = 0
    for case in [BY_NAME[name] for name in names] or CASES:
        if case.bypasses and hasattr(os, "geteuid") and os.geteuid() == 0:
            print(f"{case.name}: skipped, since Claude Code does not skip permissions for root")
            continue
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            direct = run(case, claude, Path(folder, "direct"), proxied=False)
            proxied = run(case, claude, Path(folder, "proxied"), proxied=True)
        counts = ", ".join(f"{count} {outcome}" for outcome, count in sorted(Counter(direct.outcomes.values()).items()))
        same = sum(proxied.outcomes[name] == outcome for name, outcome in direct.outcomes.items())
        print(f"{case.name}: {same} of {len(direct.outcomes)} the same (directly: {counts})", flush=True)
        for fault in faults(case, direct, proxied):
            failed += 1
            print(f"  FAULT {fault}", flush=True)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(os.path.abspath(sys.argv[1]), *sys.argv[2:]))  # noqa: PTH100 - a link must stay a link
