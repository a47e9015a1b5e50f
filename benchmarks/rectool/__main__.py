"""python -m benchmarks.rectool: parses, calls a stage, prints."""

from __future__ import annotations

import os
from pathlib import Path

import anyio
import click

from benchmarks.rectool import outside
from benchmarks.rectool import report as reporting
from benchmarks.rectool.agent import MAX_CALLS, MAX_TURNS
from benchmarks.rectool.chat import Chat
from benchmarks.rectool.connections import MODES
from benchmarks.rectool.errors import BenchmarkError
from benchmarks.rectool.model_judge import SHUFFLES
from benchmarks.rectool.stages import Bench, make_tasks
from benchmarks.rectool.store import Folder

_DIRECTORY = click.Path(file_okay=False, path_type=Path)
_folder = click.argument("folder", type=_DIRECTORY, callback=lambda context, parameter, path: Folder(path))
_sample = click.option("--sample", type=click.IntRange(1), help="Only this many tasks, over all levels and kinds.")
_sets = click.option("--sets", type=_DIRECTORY, help="The folder that holds catalog/tools.jsonl, for crowded.")


def _endpoint(required: bool):
    def decorate(command):
        for option in (
            click.option("--no-json-schema", is_flag=True, help="For an endpoint that refuses response_format."),
            click.option("--max-tokens", default=Chat.max_tokens, type=click.IntRange(1), show_default=True),
            click.option("--model", required=required, help="The model's name at that endpoint."),
            click.option("--url", required=required, help="An OpenAI-compatible base URL. Key: RECTOOL_API_KEY."),
        ):
            command = option(command)
        return command

    return decorate


def _chat(url: str, model: str, max_tokens: int, no_json_schema: bool) -> Chat:
    return Chat(url, model, os.environ.get("RECTOOL_API_KEY"), max_tokens, not no_json_schema)


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> None:
        try:
            super().invoke(context)
        except (BenchmarkError, ExceptionGroup) as error:
            # An open MCP client wraps whatever passes through it in groups.
            cause = error
            while isinstance(cause, ExceptionGroup):
                cause = cause.exceptions[0]
            if not isinstance(cause, BenchmarkError):
                raise
            raise click.ClickException(str(cause)) from error


@click.group(cls=_Commands)
def main() -> None:
    """Vague, many-step tasks on a sandbox of MCP servers. FOLDER keeps the tasks and results; every command resumes."""


@main.command()
@_folder
@click.option("--seed", default=0, type=click.IntRange(0), show_default=True)
@_sample
@_endpoint(required=False)
def tasks(folder: Folder, seed: int, sample: int | None, **endpoint) -> None:
    """Generate the tasks. With --url and --model, a chat model rewords them and judges the new wording."""
    if bool(endpoint["url"]) != bool(endpoint["model"]):
        raise click.UsageError("Give both --url and --model, or neither.")
    tally = anyio.run(make_tasks, folder, seed, sample, _chat(**endpoint) if endpoint["url"] else None)
    for what, count in tally.items():
        click.echo(f"{count:6,} {what}")


@main.command()
@_folder
@_sample
def replay(folder: Folder, sample: int | None) -> None:
    """Send each workflow through the proxy as one plan, whole and broken."""
    anyio.run(Bench(folder, sample).replay)


@main.command()
@_folder
@click.option("--mode", type=click.Choice(["proxy", "crowded"]), required=True)
@click.option("--keyword", is_flag=True, help="Rank without the models.")
@_sets
@_sample
def retrieval(folder: Folder, mode: str, keyword: bool, sets: Path | None, sample: int | None) -> None:
    """Search with each vague request, with no chat model."""
    anyio.run(Bench(folder, sample, sets).search, mode, "keyword" if keyword else "full")


@main.command()
@_folder
@click.option("--mode", type=click.Choice(list(MODES)), required=True)
@click.option("--max-turns", default=MAX_TURNS, type=click.IntRange(3), show_default=True)
@click.option("--max-calls", default=MAX_CALLS, type=click.IntRange(1), show_default=True, help="In one turn.")
@_sets
@_sample
@_endpoint(required=True)
def run(
    folder: Folder, mode: str, max_turns: int, max_calls: int, sets: Path | None, sample: int | None, **endpoint
) -> None:
    """Let a chat model attempt the tasks."""
    anyio.run(Bench(folder, sample, sets).run, mode, _chat(**endpoint), max_turns, max_calls)


@main.command()
@_folder
@click.argument("task_ids", metavar="[TASK]...", nargs=-1)
@_sample
def show(folder: Folder, task_ids: tuple[str, ...], sample: int | None) -> None:
    """Print what an agent is told for each TASK, such as L3-048, or for a sample."""
    for task in [outside.find_task(folder, name) for name in task_ids] or Bench(folder, sample).tasks:
        click.echo(f"[{task.id}] {task.prompt}\n")


@main.command()
@_folder
@click.option("--mode", type=click.Choice(list(MODES)), required=True)
@click.option("--task", "task_id", help=f"The task that the calls are for, unless their _meta has {outside.TASK_KEY}.")
@_sets
def serve(folder: Folder, mode: str, task_id: str | None, sets: Path | None) -> None:
    """Serve the sandbox to any MCP client on stdio, and record its calls."""
    outside.serve(Bench(folder, None, sets), mode, task_id)


@main.command()
@_folder
@click.argument("task_id", metavar="TASK")
@click.argument("values", metavar="VALUE...", nargs=-1)
@click.option("--mode", type=click.Choice(list(MODES)), required=True)
@click.option("--model", required=True, help="The agent's name in the report.")
def answer(folder: Folder, task_id: str, values: tuple[str, ...], mode: str, model: str) -> None:
    """End a task that an MCP client has worked on, and score its answer and its calls. A task has one try."""
    for name, value in outside.answer(folder, mode, model, task_id, list(values)).items():
        click.echo(f"{name}: {'–' if value is None else f'{value:g}'}")


@main.command()
@_folder
@click.option("--shuffles", default=SHUFFLES, type=click.IntRange(1), show_default=True)
@_sample
@_endpoint(required=True)
def judge(folder: Folder, shuffles: int, sample: int | None, **endpoint) -> None:
    """Let a chat model grade the attempts, and as a control the replayed references of the same tasks."""
    anyio.run(Bench(folder, sample).judge, _chat(**endpoint), shuffles)


@main.command()
@_folder
@click.option("--chart", type=click.Path(dir_okay=False, path_type=Path), help="Also draw a PNG here.")
def report(folder: Folder, chart: Path | None) -> None:
    """Print the results as Markdown."""
    results = reporting.gather(folder)
    if not (text := reporting.markdown(results)):
        raise BenchmarkError(f"{folder.path} has no results yet. Use replay, retrieval or run first.")
    click.echo(text)
    if chart:
        from benchmarks.rectool.chart import MIN_TASKS, draw

        if not draw(results, chart):
            raise BenchmarkError(f"A chart needs a retrieval or an agent run of {MIN_TASKS} tasks or more.")


@main.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def model(file: Path) -> None:
    """Download SmolLM2-360M-Instruct and write it to FILE for llama.cpp."""
    from benchmarks.rectool.local_model import write_gguf

    write_gguf(file)


if __name__ == "__main__":
    main()
