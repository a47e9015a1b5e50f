"""The precision of `needs` on servers that its rules were not developed on.

    python -m benchmarks.needs.measure SETS

It prints each sampled suggestion that labels.jsonl lacks, with what is needed to label it, and then exits with 1.
"""

from __future__ import annotations

import hashlib
import json
import math
from pathlib import Path

import click

from mcpproxy.core.types import Tool
from mcpproxy.search.needs import Needs

LABELS = Path(__file__).with_name("labels.jsonl")
PARAMETERS_PER_SERVER = 2


def _hash(text: str) -> bytes:
    return hashlib.sha256(text.encode()).digest()


def held_out(catalog: Path) -> dict[str, list[Tool]]:
    """The half of the servers with an odd hash, less those that are in the other half under another name."""
    servers: dict[str, list[Tool]] = {}
    with catalog.open(encoding="utf-8") as file:
        for entry in map(json.loads, file):
            server = entry.pop("server")
            servers.setdefault(server, []).append(Tool(server, entry))
    names = {server: {tool.name for tool in tools} for server, tools in servers.items()}
    developed = [names[server] for server in servers if _hash(server)[0] % 2 == 0]
    return {
        server: tools
        for server, tools in servers.items()
        if all(2 * len(names[server] & other) < len(names[server]) for other in developed)
    }


def sample(tools: list[Tool]) -> list[tuple[Tool, str, list[str]]]:
    """A server's first few differently named parameters that get a suggestion, in hash order."""
    needs, picked = Needs(tools), {}
    for tool in sorted(tools, key=lambda tool: _hash(tool.full_name)):
        for parameter, suppliers in needs.of("", tool).items():
            picked.setdefault(parameter, (tool, parameter, suppliers))
    return list(picked.values())[:PARAMETERS_PER_SERVER]


def required_ids(tool: Tool) -> list[str]:
    """Counted by a plainer rule than that of `needs`, so that its silence shows."""
    required = tool.input_schema.get("required")
    names = required if isinstance(required, list) else []
    return [name for name in names if name in ("id", "ids") or name.endswith(("_id", "_ids", "Id", "Ids", "ID"))]


def wilson(right: int, total: int, z: float = 1.96) -> tuple[float, float]:
    middle, spread = right + z * z / 2, z * math.sqrt(right * (total - right) / total + z * z / 4)
    return (middle - spread) / (total + z * z), (middle + spread) / (total + z * z)


@click.command()
@click.argument("sets", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(sets: Path) -> None:
    """SETS is the folder that holds catalog/tools.jsonl."""
    if not (catalog := sets / "catalog" / "tools.jsonl").is_file():
        raise click.ClickException(f"There is no {catalog}.")
    rows = map(json.loads, LABELS.read_text(encoding="utf-8").splitlines())
    labels = {(row["tool"], row["parameter"], row["supplier"]): row["right"] for row in rows}
    verdicts, servers, answered = [], set(), []
    for server, tools in held_out(catalog).items():
        needs, by_name = Needs(tools), {tool.full_name: tool for tool in tools}
        answered += [name in needs.of("", tool) for tool in tools for name in required_ids(tool)]
        for tool, parameter, suppliers in sample(tools):
            servers.add(server)
            for supplier in suppliers:
                verdicts.append(labels.get((tool.full_name, parameter, supplier)))
                if verdicts[-1] is None:
                    row = {"tool": tool.full_name, "parameter": parameter, "supplier": supplier}
                    rule = tool.input_schema["properties"][parameter]
                    texts = [tool.description, rule.get("description", ""), by_name[supplier].description]
                    click.echo(json.dumps(row | {"read": [" ".join(text.split())[:240] for text in texts]}))
    if None in verdicts or not verdicts:
        raise click.ClickException(f"{verdicts.count(None)} of {len(verdicts)} suggestions have no label in {LABELS}.")
    right, total = sum(verdicts), len(verdicts)
    low, high = wilson(right, total)
    click.echo(f"precision: {right} of {total} suggestions on {len(servers)} servers, {right / total:.1%}")
    click.echo(f"95% interval: {low:.1%} to {high:.1%}")
    click.echo(f"answered: {sum(answered)} of {len(answered)} required ids, {sum(answered) / len(answered):.1%}")


if __name__ == "__main__":
    main()
