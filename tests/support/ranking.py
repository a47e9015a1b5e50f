import json
from pathlib import Path

from mcpproxy.core.paths import Paths
from mcpproxy.core.types import Tool
from mcpproxy.evaluation.sets import read_tools

SETS = Path(__file__).parents[2] / "benchmarks" / "ranking" / "sets"
REFERENCE_TOOLS = read_tools(SETS / "reference-tuning" / "tools.jsonl")


def tool(server, name, description=None, **properties):
    definition = {"name": name, "inputSchema": {"type": "object", "properties": properties}}
    return Tool(server, definition | ({} if description is None else {"description": description}))


def numbered(count, server="store"):
    return [tool(server, f"get_record_{n}", f"Fetch record {n} from the archive") for n in range(count)]


def paths(folder, models):
    return Paths(folder / "config.toml", folder / "data", folder / "cache", models)


def names(result):
    return [hit.tool.full_name for hit in result.hits]


def lines(*objects):
    return "".join(json.dumps(entry) + "\n" for entry in objects)
