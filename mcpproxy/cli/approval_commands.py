"""mcpproxy approve, and mcpproxy approvals."""

from __future__ import annotations

import sys
import time

import click

from mcpproxy.cli.output import echo, json_option, print_json, table
from mcpproxy.core.errors import ProxyError
from mcpproxy.core.names import did_you_mean
from mcpproxy.core.paths import Paths
from mcpproxy.stores.approvals import Answer, ApprovalRequest, Approvals

_KEYS: dict[str, Answer] = {"o": "once", "y": "once", "a": "always", "d": "decline", "n": "decline"}
_WORDS = ("once", "yes", "always", "decline", "no", "skip")
_STATES = {"waiting": "waiting", "once": "approved once", "decline": "declined"}
_DONE = {
    "once": "Approved once. Repeat the call, or ask the assistant to.",
    "always": "Always approved. Repeat the call, or ask the assistant to.",
    "decline": "Declined.",
}


@click.command()
@click.argument("request_id", required=False)
def approve(request_id: str | None) -> None:
    """Answer the calls that wait for approval. It needs a terminal."""
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise ProxyError("mcpproxy approve needs a terminal, because a person must answer. Run it in your own.")
    store = Approvals(Paths.find())
    waiting = [r for r in store.requests() if r.state == "waiting" and request_id in (None, r.id)]
    if not waiting and request_id:
        raise ProxyError(f"The request {request_id} is unknown, answered or expired. See: mcpproxy approvals")
    if not waiting:
        echo("No call is waiting for approval.")
    for request in waiting:
        # "Always" for an earlier one may have covered it.
        if request in store.requests() and (answer := _ask(request)):
            store.answer(request.id, answer)
            echo(_DONE[answer], color="yellow" if answer == "decline" else "green")


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def approvals(ctx: click.Context, as_json: bool) -> None:
    """List and revoke approvals."""
    if ctx.invoked_subcommand is None:
        ctx.invoke(list_approvals, as_json=as_json)


@approvals.command("list")
@json_option
def list_approvals(as_json: bool) -> None:
    """List the tools that are always approved, and the requests of the last minutes."""
    store = Approvals(Paths.find())
    always, requests = store.always(), store.requests()
    if as_json:
        fields = ("id", "tool", "state", "inputs", "reason", "client", "expires")
        print_json(
            {
                "always": [{"tool": tool, "since": entry["since"]} for tool, entry in always.items()],
                "requests": [{key: getattr(request, key) for key in fields} for request in requests],
            }
        )
        return
    rows = [(tool, "always approved", "-", f"since {_when(entry['since'])}") for tool, entry in always.items()]
    rows += [(r.tool, _STATES[r.state], r.id, f"until {_when(r.expires)}") for r in requests]
    if rows:
        table(("TOOL", "STATE", "REQUEST", "TIME"), rows)
    else:
        echo("No tool is always approved, and no call is waiting.")


@approvals.command()
@click.argument("names", metavar="TOOL|REQUEST_ID...", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Revoke every approval.")
def revoke(names: tuple[str, ...], everything: bool) -> None:
    """Take approvals back, so that the next call asks again."""
    if bool(names) == everything:
        raise click.UsageError("Give a tool's full name, a request id, or --all.")
    store = Approvals(Paths.find())
    known = {*store.always(), *(name for request in store.requests() for name in (request.id, request.tool))}
    for name in names:
        if name not in known:
            raise ProxyError(f"There is no approval for {name}.{did_you_mean(name, known)} See: mcpproxy approvals")
    count = store.revoke(names or None)
    echo(f"Revoked {count} approval{'s' * (count != 1)}.")


def _ask(request: ApprovalRequest) -> Answer | None:
    echo(f"\nRequest {request.id}", bold=True)
    for key, text in request.facts().items():
        echo(f"{key}: {text}")
    echo(f"Inputs: {request.shown_inputs()}")
    while True:
        # The name is repeated, as long inputs push it off the screen.
        question = f"Run {request.facts()['Tool']}? [o]nce, [a]lways, [d]ecline, [s]kip"
        typed = click.prompt(question, default="s", show_default=False).strip().lower()
        if typed and any(word.startswith(typed) for word in _WORDS):
            return _KEYS.get(typed[0])


def _when(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))
