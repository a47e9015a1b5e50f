"""Write the sets that take their tools from the catalog, as folders for `mcpproxy eval`.

python benchmarks/ranking/assemble.py SETS OUT

Those are the ones in sets/ with a servers.txt or an apps.jsonl, and etom-10000: etom's queries among
the catalog's first 10,000 tools.
"""

from __future__ import annotations

import json
import shutil
import sys
from pathlib import Path


def write(folder: Path, tools: list[bytes], queries: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "tools.jsonl").write_bytes(b"".join(tools))
    shutil.copyfile(queries, folder / "queries.jsonl")


def main() -> None:
    sets, output = map(Path, sys.argv[1:])
    catalog = (sets / "catalog/tools.jsonl").read_bytes().splitlines(keepends=True)
    for listed in Path(__file__).parent.glob("sets/*/servers.txt"):
        servers = set(listed.read_text("utf-8").split())
        tools = [line for line in catalog if json.loads(line)["server"] in servers]
        write(output / listed.parent.name, tools, listed.with_name("queries.jsonl"))
    for listed in Path(__file__).parent.glob("sets/*/apps.jsonl"):
        # Each app takes the tools of its `source`, under the name that a user might give it.
        apps = {app["source"]: app["server"] for app in map(json.loads, listed.read_bytes().splitlines())}
        entries = [entry for entry in map(json.loads, catalog) if entry["server"] in apps]
        tools = [json.dumps(entry | {"server": apps[entry["server"]]}).encode() + b"\n" for entry in entries]
        write(output / listed.parent.name, tools, listed.with_name("queries.jsonl"))
        shutil.copyfile(listed, output / listed.parent.name / listed.name)
    write(output / "etom-10000", catalog[:10_000], sets / "etom/queries.jsonl")


if __name__ == "__main__":
    main()
