"""A public set through select_tools. It runs where the sets are: in MCPPROXY_SETS, or beside the checkout."""

import json
import os
from pathlib import Path

import pytest

AZURE = Path(os.environ.get("MCPPROXY_SETS") or Path(__file__).parents[3] / "shared/sets") / "azure-mcp"


def lines(name):
    with (AZURE / name).open(encoding="utf-8") as file:
        return [json.loads(line) for line in file]


@pytest.mark.skipif(not AZURE.is_dir(), reason="needs the public sets")
def test_select_tools_finds_the_azure_tool(home, models_dir):
    home.env["MCPPROXY_MODELS"] = str(models_dir)
    home.mock("azure", lines("tools.jsonl"))
    home.run("index")
    client, queries = home.serve(), lines("queries.jsonl")
    first = among_five = 0
    for query in queries:
        found = [name.replace("__", "/", 1) in query["gold"][0] for name in client.found(query["query"], limit=5)]
        first += found[0]
        among_five += any(found)
    assert first / len(queries) >= 0.85
    assert among_five / len(queries) >= 0.98
