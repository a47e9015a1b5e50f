import json
import os
import shutil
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


def link(source, target):
    """Copies a model's file. The large ones are linked where that can be done, so a test must not change them."""
    try:
        (os.link if Path(source).stat().st_size > 1_000_000 else shutil.copyfile)(source, target)
    except OSError:
        shutil.copyfile(source, target)


def names(result):
    return [hit.tool.full_name for hit in result.hits]


def lines(*objects):
    return "".join(json.dumps(entry) + "\n" for entry in objects)
