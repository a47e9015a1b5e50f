"""Write the requests of the servers that are never trained on as a set, and their translations as another."""

from __future__ import annotations

import json
from pathlib import Path

from data import arguments, held_out, read_lines


def main() -> None:
    options = arguments(__doc__).parse_args()
    requests = read_lines("requests.jsonl")
    servers = {request["server"] for request in requests if held_out(request["server"])}
    tools = [
        line
        for line in options.catalog.read_text("utf-8").split("\n")
        if line and json.loads(line)["server"] in servers
    ]
    queries = [
        json.dumps({"query": r["query"], "gold": [[name] for name in r["tools"]], "group": r["kind"]})
        for r in requests
        if servers >= {r["server"], *(name.partition("/")[0] for name in r["tools"])}
    ]
    translated = list(map(json.dumps, read_lines("held_out_translated.jsonl")))
    for folder, asked in ((options.output, queries), (Path(f"{options.output}-translated"), translated)):
        folder.mkdir(parents=True, exist_ok=True)
        for name, lines in (("tools.jsonl", tools), ("queries.jsonl", asked)):
            (folder / name).write_text("\n".join(lines) + "\n", "utf-8")


if __name__ == "__main__":
    main()
