"""mcpproxy rules and mcpproxy profile: the config's rules, without writing TOML."""

from __future__ import annotations

from collections.abc import Sequence

import click

from mcpproxy.admin import profiles
from mcpproxy.admin import rule_edits as operations
from mcpproxy.admin.rule_edits import KINDS, RuleEdit, RuleOwner
from mcpproxy.cli.output import echo, json_option, print_json, table
from mcpproxy.core.paths import Paths
from mcpproxy.stores.config.load import load_config

SHOWN_NAMES = 8
_profile_option = click.option(
    "--profile", metavar="P", help="Edit this profile's rules, over full names; give no APP."
)


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def rules(ctx: click.Context, as_json: bool) -> None:
    """Choose which tools are offered, and which need approval.

    A pattern is a glob over tool names, @writes or @destructive. Quote it, so that the shell leaves it alone.

    \b
    mcpproxy rules deny github 'delete_*'
    mcpproxy rules confirm github @writes
    mcpproxy rules deny --profile review 'github__merge_*'
    """
    if ctx.invoked_subcommand is None:
        ctx.invoke(list_rules, as_json=as_json)


@rules.command("list")
@json_option
def list_rules(as_json: bool) -> None:
    """List every rule, with the tools that it matches."""
    rows = operations.list_rules(Paths.find())
    if as_json:
        keys = ("scope", "name", "rule", "pattern", "matches")
        print_json({"rules": [{key: getattr(row, key) for key in keys} for row in rows]})
    elif rows:
        cells = [(f"{row.scope} {row.name}", row.rule, row.pattern or "(nothing)", _some(row.matches)) for row in rows]
        table(("FOR", "RULE", "PATTERN", "MATCHES"), cells)
    else:
        echo("There are no rules, so every tool is offered. To add one, see: mcpproxy rules --help")


def _adder(kind: str, summary: str) -> None:
    @rules.command(kind, help=summary)
    @click.argument("words", metavar="APP PATTERN...", nargs=-1)
    @_profile_option
    def add(words: tuple[str, ...], profile: str | None) -> None:
        paths = Paths.find()
        owner, given = _read_words(paths, words, profile)
        if not given or not all(given):
            raise click.UsageError("Give at least one pattern, such as 'delete_*' or @writes.")
        _report(owner, operations.add_patterns(paths, owner, kind, given))


_adder("allow", "Offer only the tools that an allow pattern matches.")
_adder("deny", "Hide tools. Deny beats allow.")
_adder("confirm", "Ask for approval before tools run.")


@rules.command("remove")
@click.argument("kind", type=click.Choice(KINDS))
@click.argument("words", metavar="APP [PATTERN]...", nargs=-1)
@click.option("--all", "everything", is_flag=True, help="Remove the whole list.")
@_profile_option
def remove_rule(kind: str, words: tuple[str, ...], everything: bool, profile: str | None) -> None:
    """Remove patterns from a list."""
    paths = Paths.find()
    owner, given = _read_words(paths, words, profile)
    if bool(given) == everything:
        raise click.UsageError("Give the patterns to remove, or --all.")
    _report(owner, operations.remove_patterns(paths, owner, kind, None if everything else given))


def _read_words(paths: Paths, words: Sequence[str], profile: str | None) -> tuple[RuleOwner, Sequence[str]]:
    config = load_config(paths.config)
    if profile is not None:
        if words and words[0] in config.servers:
            raise click.UsageError(f"With --profile, give no app: write '{words[0]}__PATTERN'.")
        return RuleOwner("profile", config.profile(profile).name), words
    if not words:
        raise click.UsageError("Give an app, or --profile P.")
    return RuleOwner("app", config.server(words[0]).name), words[1:]


def _report(owner: RuleOwner, edit: RuleEdit) -> None:
    for added in edit.added:
        if added.matches:
            echo(f"{added.rule} '{added.pattern}' matches {_some(added.matches)}.")
        elif edit.known:
            echo(f"{added.rule} '{added.pattern}' is saved, but matches no tool now.{added.hint}", color="yellow")
        else:
            echo(f"{added.rule} '{added.pattern}' is saved.")
    if edit.emptied:
        echo("The allow list is now empty, which allows nothing. To allow everything, repeat this with --all.")
    if edit.known:
        echo(f"{owner.name} now offers {edit.offered} of {edit.known} tools, {edit.asking} with approval.")
    else:
        echo(f"No tools of {owner.name} are known yet. To list them: mcpproxy index")


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - SHOWN_NAMES} more" if len(names) > SHOWN_NAMES else ""
    return ", ".join(names[:SHOWN_NAMES]) + more if names else "no tool"


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def profile(ctx: click.Context, as_json: bool) -> None:
    """Manage profiles: named gateways that offer less, for `serve --profile`."""
    if ctx.invoked_subcommand is None:
        ctx.invoke(list_profiles, as_json=as_json)


@profile.command("list")
@json_option
def list_profiles(as_json: bool) -> None:
    """List the profiles, with their apps and how many tools their rules allow."""
    rows = [{**vars(row.profile), "tool_count": row.tool_count} for row in profiles.list_profiles(Paths.find())]
    if as_json:
        print_json({"profiles": rows})
    elif rows:
        cells = [(row["name"], _apps(row["servers"]), row["tool_count"], row["description"]) for row in rows]
        table(("PROFILE", "APPS", "TOOLS", "ABOUT"), cells)
    else:
        echo("There are no profiles. Make one with: mcpproxy profile create NAME [APP]...")


@profile.command()
@click.argument("name")
@click.argument("apps", metavar="[APP]...", nargs=-1)
@click.option("--read-only", is_flag=True, help="Offer only the tools that say they change nothing.")
@click.option("--description", metavar="TEXT", help="A note on what it is for.")
def create(name: str, apps: tuple[str, ...], read_only: bool, description: str | None) -> None:
    """Make a profile of these apps, or of all."""
    profiles.create(Paths.find(), name, apps, read_only, description)
    echo(f"Made the profile {name}. A client uses it with: mcpproxy serve --profile {name}")


@profile.command("add")
@click.argument("name")
@click.argument("apps", metavar="APP...", nargs=-1, required=True)
def add_apps(name: str, apps: tuple[str, ...]) -> None:
    """Add apps to a profile."""
    servers = profiles.add_apps(Paths.find(), name, apps)
    echo(f"The apps of {name}: {_apps(servers)}.")


@profile.command("remove")
@click.argument("name")
@click.argument("apps", metavar="APP...", nargs=-1, required=True)
def remove_apps(name: str, apps: tuple[str, ...]) -> None:
    """Take apps out of a profile."""
    left = profiles.remove_apps(Paths.find(), name, apps)
    echo(f"The apps of {name}: {_apps(left)}.")


@profile.command()
@click.argument("name")
@click.option("--force", is_flag=True, help="Even if setup made it for a client.")
def delete(name: str, force: bool) -> None:
    """Delete a profile. A client that still names it is offered nothing."""
    profiles.delete(Paths.find(), name, force)
    echo(f"Deleted the profile {name}.")


def _apps(servers: Sequence[str] | None) -> str:
    return "all" if servers is None else ", ".join(servers) or "none"
