"""mcpproxy changes: tools that differ from their pins."""

from __future__ import annotations

import sys

import click

from mcpproxy.cli.completion import server_names
from mcpproxy.cli.output import echo, json_option, print_json
from mcpproxy.core.errors import ProxyError
from mcpproxy.core.names import did_you_mean
from mcpproxy.core.paths import Paths
from mcpproxy.stores.approvals import visible
from mcpproxy.stores.catalogs import CatalogStore
from mcpproxy.stores.config.load import load_config
from mcpproxy.stores.config.model import ServerConfig
from mcpproxy.stores.pins import Pins, ToolChange

_COLORS = {"+": "green", "-": "red", "@": "cyan"}


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def changes(ctx: click.Context, as_json: bool) -> None:
    """Show and accept changes to tools' definitions."""
    if ctx.invoked_subcommand is None:
        ctx.invoke(list_changes, app=None, as_json=as_json)


@changes.command("list")
@click.argument("app", required=False, shell_complete=server_names)
@json_option
def list_changes(app: str | None, as_json: bool) -> None:
    """Show how each tool differs from the definition that was pinned."""
    paths = Paths.find()
    config = load_config(paths.config)
    servers = [config.server(app)] if app else config.servers.values()
    found = [(server, change) for server in servers for change in _changes(paths, server)]
    if as_json:
        rows = [
            {
                "app": server.name,
                "tool": change.tool.full_name,
                "held": server.hold_changed_tools,
                "seen": change.seen,
                "before": change.pinned,
                "after": change.tool.definition,
            }
            for server, change in found
        ]
        print_json({"changes": rows})
        return
    for server, change in found:
        _show(server, change)
    for name in dict.fromkeys(server.name for server, _ in found):
        echo(f"To accept: mcpproxy changes accept {name}")
    if not found:
        echo("No tool had changed when its server was last listed. To list them all now: mcpproxy index")


@changes.command()
@click.argument("app", shell_complete=server_names)
@click.argument("tools", metavar="[TOOL]...", nargs=-1)
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
def accept(app: str, tools: tuple[str, ...], yes: bool) -> None:
    """Pin an app's changed tools, or just these, as they are now."""
    paths = Paths.find()
    server = load_config(paths.config).server(app)
    found = _changes(paths, server)
    known = {name for change in found for name in (change.tool.name, change.tool.full_name)}
    for name in tools:
        if name not in known:
            raise ProxyError(f"{app} has no changed tool {name}.{did_you_mean(name, known)} See: mcpproxy changes")
    chosen = [change for change in found if not tools or {change.tool.name, change.tool.full_name} & set(tools)]
    if not chosen:
        echo(f"No tool of {app} has changed.")
        return
    # Shown again, because a server can change a tool between a look and this command.
    for change in chosen:
        _show(server, change)
    if not yes and sys.stdin.isatty():
        click.confirm("Accept?", abort=True)
    Pins(paths).accept(app, chosen)
    echo(f"Accepted {len(chosen)} change{'s' * (len(chosen) != 1)}.", color="green")


@changes.command()
@click.argument("app", shell_complete=server_names)
@click.option("--off", is_flag=True, help="Only record changes again.")
def hold(app: str, off: bool) -> None:
    """Hold an app's new and changed tools until you accept them."""
    from mcpproxy.stores.config.edit import edit_config

    with edit_config(Paths.find().config) as editor:
        editor.config.server(app)
        editor.set("servers", app, "hold_changed_tools", None if off else True)
    echo(f"New and changed tools of {app} are {'recorded, and can be used' if off else 'held until you accept them'}.")


def _changes(paths: Paths, server: ServerConfig) -> list[ToolChange]:
    pins = Pins(paths)
    # `setup` and `login` cache catalogs that no proxy has compared yet.
    if catalog := CatalogStore(paths).load(server):
        pins.observe(server.name, catalog.tools)
    return pins.changes(server.name)


def _show(server: ServerConfig, change: ToolChange) -> None:
    what = "is new" if change.pinned is None else "has changed"
    name = visible(change.tool.full_name).replace("\n", "\\n")
    echo(f"{name} {what}{', and is held' * server.hold_changed_tools}:", bold=True)
    for line in change.difference():
        echo(f"  {line}", color=_COLORS.get(line[0]))
    echo()
