"""python -m benchmarks.cost FOLDER --sets SETS: measures what is still missing in FOLDER, and prints the tables."""

from __future__ import annotations

import json
from dataclasses import asdict
from pathlib import Path

import click

from benchmarks.cost.arms import ARMS, PROXIED
from benchmarks.cost.measure import REAL_TOOLS, Cost, Setting
from benchmarks.cost.report import tables

SIZES = (REAL_TOOLS, 150, 500, 2000)
_DIRECTORY = click.Path(file_okay=False, resolve_path=True, path_type=Path)


@click.command()
@click.argument("folder", type=_DIRECTORY)
@click.option("--sets", type=_DIRECTORY, help="The folder that holds catalog/tools.jsonl, for the filler tools.")
@click.option("--size", "sizes", type=click.IntRange(REAL_TOOLS), multiple=True, default=SIZES, show_default=True)
@click.option("--again", is_flag=True, help="Measure the proxy again, and keep the direct arms' results.")
def main(folder: Path, sets: Path | None, sizes: tuple[int, ...], again: bool) -> None:
    """Drive the real Claude Code through eighteen jobs, directly and through the proxy, and count what they cost."""
    setting, costs = Setting(folder, sets), {}
    for size in sizes:
        for arm in ARMS:
            file = folder / f"{size} tools, {arm}.json"
            if not file.exists() or (again and arm == PROXIED):
                click.echo(f"Measuring {file.stem}", err=True)
                try:
                    file.write_text(json.dumps([asdict(cost) for cost in setting.measure(arm, size)]))
                except (RuntimeError, LookupError) as error:
                    raise click.ClickException(str(error)) from error
            costs[size, arm] = [Cost(**entry) for entry in json.loads(file.read_text())]
    click.echo(tables(costs))


if __name__ == "__main__":
    main()
