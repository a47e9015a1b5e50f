"""mcpproxy setup: show the plan, carry it out or undo it, and say what came of it."""

from __future__ import annotations

import json
import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from mcpproxy.cli import output
from mcpproxy.cli.server_commands import index_tools
from mcpproxy.clients.locations import Machine
from mcpproxy.clients.scopes import CLIENTS, unique
from mcpproxy.core.errors import ProxyError
from mcpproxy.core.names import OWN_NAME
from mcpproxy.core.paths import Paths
from mcpproxy.core.types import Json

if TYPE_CHECKING:
    from mcpproxy.admin.setup.imports import Item
    from mcpproxy.admin.setup.move import Saving, Setup


@click.command()
@click.option(
    "--client",
    "clients",
    multiple=True,
    metavar="C",
    type=click.Choice(list(CLIENTS)),
    help=f"Only this client: {', '.join(CLIENTS)}.",
)
@click.option("--dry-run", is_flag=True, help="Show the plan, and stop.")
@click.option("-y", "--yes", is_flag=True, help="Don't ask.")
@click.option("--undo", is_flag=True, help="Put the servers back in their clients.")
@click.option("--project", is_flag=True, help="Also change this project's shared files, such as .mcp.json.")
@click.option(
    "--confirm-destructive/--no-confirm-destructive",
    default=None,
    help="Whether tools that call themselves destructive wait for your approval. Asked, or off with --yes.",
)
@click.option("--print-entry", is_flag=True, help="Print the proxy's entry, to add to a client yourself.")
@output.json_option
def setup(
    clients: tuple[str, ...],
    dry_run: bool,
    yes: bool,
    undo: bool,
    project: bool,
    confirm_destructive: bool | None,
    print_entry: bool,
    as_json: bool,
) -> None:
    """Move your clients' servers behind the proxy, or put them back.

    Each client and project keeps the servers and rules that it had. A server that cannot be moved stays where it is.
    """
    if as_json and not (yes or dry_run or print_entry):
        raise click.UsageError("--json cannot ask. Add --yes or --dry-run.")
    machine = Machine.here()
    if print_entry:
        _print_entry(machine, clients[0] if clients else None, as_json)
        return
    if undo:
        problems = _undo(machine, unique(clients or CLIENTS), dry_run, yes, as_json)
    else:
        from mcpproxy.admin.setup.move import Setup

        plan = Setup(Paths.find(), machine, unique(clients or CLIENTS), project)
        if clients and not plan.views and not plan.problems:
            _not_found(machine, clients[0])
        _move(plan, dry_run, yes, confirm_destructive, as_json)
        problems = plan.problems
    for problem in problems:
        output.echo(f"Error: {problem}", err=True, color="red")
    if problems:
        sys.exit(1)


def _move(plan: Setup, dry_run: bool, yes: bool, confirm_destructive: bool | None, as_json: bool) -> None:
    if not as_json:
        _show_plan(plan)
    savings: list[Saving] = []
    if plan.targets and not dry_run:
        planned = plan.imports.moving
        if not yes:
            _agree("Go ahead?")
            if confirm_destructive is None and sys.stdin.isatty():
                confirm_destructive = click.confirm(
                    "Should tools that call themselves destructive wait for your approval?"
                )
        with output.progress("Starting each server once") as report:
            plan.run(bool(confirm_destructive), report)
        ranked = not plan.targets or index_tools(plan.paths)
        savings = plan.savings()
        if not as_json:
            _show_outcome(plan, planned, savings, ranked, offer=confirm_destructive is None)
    elif not as_json:
        output.echo("This was a dry run: nothing was changed." if plan.targets else "There is nothing to move.")
        if not plan.views and not plan.problems:
            output.echo("No client was found. To connect one yourself, run: mcpproxy setup --print-entry")
        for client in () if plan.targets else plan.unconnected():
            output.echo(
                f"To connect {CLIENTS[client]} all the same, run: mcpproxy setup --print-entry --client {client}"
            )
    if as_json:
        entries = [_row(plan, item) for item in plan.imports.items]
        context = [vars(saving) for saving in savings]
        output.print_json({"dry_run": dry_run, "entries": entries, "context": context, "problems": plan.problems})


def _row(plan: Setup, item: Item) -> Json:
    new = plan.imports.new.get(item.server)
    return {
        "client": item.scope.client,
        "file": str(item.scope.path),
        "project": item.scope.project and str(item.scope.project),
        "name": item.name,
        "server": None if item.stays else item.server,
        "secrets": list(new.secrets) if new and not item.stays else [],
        "stays": item.stays or None,
    }


def _show_plan(plan: Setup) -> None:
    from mcpproxy.clients.permissions import UNREADABLE_SWITCHES

    seen: set[str] = set()
    for view in plan.views:
        items = [item for item in plan.imports.items if item.view is view]
        target = next((target for target in plan.targets if target.view is view), None)
        if not items and not target:
            continue
        files = ", ".join(unique(str(item.scope.path) for item in items) or [str(view.target.path)])
        output.echo(_short(f"{view.title} ({files})"), bold=True)
        width = max((len(item.name) for item in items), default=0)
        for item in items:
            if item.stays:
                _show_stay(item, width)
            else:
                details = _details(plan, item, merged=item.server in seen or item.server not in plan.imports.new)
                output.echo(f"  move  {item.name:{width}}  {details}".rstrip())
                seen.add(item.server)
        if target:
            verb = "add  " if target.entry else "keep "
            output.echo(f"  {verb} {target.entry_name:{width}}  with the profile {target.profile.name}", color="green")
        output.echo()
    if blind := unique(
        CLIENTS[t.view.target.client] for t in plan.targets if t.view.target.client in UNREADABLE_SWITCHES
    ):
        output.echo(f"Tools switched off on the settings screen of {' or '.join(blind)} cannot be seen from here.")
        output.echo("Switch them off again with `deny` in the config.\n")
    for title in plan.unrestricted() if plan.imports.new else ():
        output.echo(f"{title} runs mcpproxy with every server, so it will offer these too.\n", color="yellow")


def _details(plan: Setup, item: Item, merged: bool) -> str:
    new, limits = plan.imports.new.get(item.server), item.limits
    details = [
        f"shares the server {item.server}" if merged else f"as {item.server}" if item.server != item.name else "",
        "still disabled" if limits.off else "",
        f"{', '.join(name.partition('/')[2] for name in new.secrets)} to the keyring" if new and new.secrets else "",
        f"only {', '.join(limits.allow) or 'no tool'}" if limits.allow is not None else "",
        f"deny {', '.join(limits.deny)}" if limits.deny else "",
        f"confirm {', '.join(limits.confirm)}" if limits.confirm else "",
        f"without its setting {', '.join(item.ignored)}" if item.ignored else "",
    ]
    return "; ".join(filter(None, details))


def _show_stay(item: Item, width: int) -> None:
    reason = _short(item.stays).replace("\n", "\n" + " " * (width + 10))
    output.echo(f"  stay  {item.name:{width}}  {reason}", color="yellow")


def _show_outcome(plan: Setup, planned: Sequence[Item], savings: Sequence[Saving], ranked: bool, offer: bool) -> None:
    if failed := [item for item in planned if item.stays]:
        output.echo("Left where they were:", bold=True)
        for item in failed:
            _show_stay(item, max(len(item.name) for item in failed))
        output.echo()
    if not plan.targets:
        output.echo("Nothing was moved.")
        return
    count = len({item.server for item in plan.imports.moving})
    output.echo(f"Moved {count} server{'s' * (count != 1)}. Tool definitions in the model's context:", color="green")
    rows = [(_short(s.title), s.tools, f"{s.bytes_before:,} bytes", f"{s.bytes_after:,} bytes") for s in savings]
    output.table(("CLIENT", "TOOLS", "BEFORE", "AFTER"), rows)
    output.echo()
    if not ranked:
        output.echo("Searches use keywords alone until you run: mcpproxy models pull")
    if offer:
        output.echo(
            _short(
                f'To approve risky calls yourself, add confirm = ["@destructive"] to a profile in {plan.paths.config}'
            )
        )
    titles = " and ".join(unique(CLIENTS[target.view.target.client] for target in plan.targets))
    output.echo(f"Restart {titles}. To go back: mcpproxy setup --undo")


def _undo(machine: Machine, clients: Sequence[str], dry_run: bool, yes: bool, as_json: bool) -> list[str]:
    from mcpproxy.admin.setup.undo import Undo, Undone

    undo, undone = Undo(Paths.find(), machine, clients), Undone()
    pending = undo.pending()
    files = {path: unique(*(c.servers for c in pending if c.path == path)) for path in unique(c.path for c in pending)}
    for path, names in {} if as_json else files.items():
        output.echo(f"{_short(path)}: put back {', '.join(names) or 'what it had'}")
    if not dry_run and (pending or undo.has_leftovers()):
        if pending and not yes:
            _agree("Go ahead?")
        undone = undo.run()
    if as_json:
        output.print_json({"dry_run": dry_run, "files": files, "notes": undone.notes, "problems": undone.problems})
    elif not pending:
        output.echo("There is nothing to undo.")
    elif dry_run:
        output.echo("This was a dry run: nothing was changed.")
    else:
        for note in undone.notes:
            output.echo(_short(note), color="yellow")
        if titles := " and ".join(unique(CLIENTS[change.client] for change in undone.restored)):
            output.echo(f"The entries are back. Restart {titles}.", color="green")
    return undone.problems


def _agree(question: str) -> None:
    try:
        agreed = click.confirm(question, default=sys.stdin.isatty())
    except click.Abort:
        output.echo()
        agreed = False
    if not agreed:
        raise ProxyError("Nothing was changed." + ("" if sys.stdin.isatty() else " To go ahead unasked, add --yes."))


def _not_found(machine: Machine, client: str) -> None:
    from mcpproxy.clients.locations import user_files

    raise ProxyError(
        f"{CLIENTS[client]} has no config at {user_files(client, machine)[0]}. "
        f"To connect it yourself, run: mcpproxy setup --print-entry --client {client}"
    )


def _print_entry(machine: Machine, client: str | None, as_json: bool) -> None:
    import tomli_w

    from mcpproxy.clients import locations, proxy_entry

    shown = client or "claude-desktop"
    entry = proxy_entry.build(shown, None, machine.env)
    config = {locations.servers_key(shown): {OWN_NAME: entry}}
    if as_json:
        output.print_json(config)
        return
    if client != "claude-code":
        output.echo(f"For {CLIENTS[shown]}, merge this into {locations.user_files(shown, machine)[0]}:", bold=True)
        output.echo(tomli_w.dumps(config) if shown == "codex" else json.dumps(config, indent=2, ensure_ascii=False))
    if client in (None, "claude-code"):
        variables = [word for key, value in entry.get("env", {}).items() for word in ("-e", f"{key}={value}")]
        words = [
            "claude",
            "mcp",
            "add",
            "--scope",
            "user",
            OWN_NAME,
            *variables,
            "--",
            entry["command"],
            *entry["args"],
        ]
        output.echo("For Claude Code, run:", bold=True)
        output.echo(subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words))


def _short(text: str) -> str:
    from mcpproxy.admin.doctor import without_home

    return without_home(text, Path.home())
