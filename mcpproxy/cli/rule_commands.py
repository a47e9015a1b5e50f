"""mcpproxy rules and mcpproxy profile: the config's rules, without writing TOML."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import click

from mcpproxy.cli.output import echo, json_option, print_json, table
from mcpproxy.core.errors import ConfigError
from mcpproxy.core.names import SERVER_NAME_RULE, did_you_mean, is_server_name
from mcpproxy.core.paths import Paths
from mcpproxy.core.types import Json, Tool
from mcpproxy.policy.rules import Rules, matches
from mcpproxy.stores.catalogs import CatalogStore
from mcpproxy.stores.config.edit import ConfigEditor, edit_config
from mcpproxy.stores.config.load import load_config
from mcpproxy.stores.config.model import MARKS, Config, ProfileConfig, ServerConfig

KINDS = ("allow", "deny", "confirm")
SHOWN_NAMES = 8
_profile_option = click.option(
    "--profile", metavar="P", help="Edit this profile's rules, over full names; give no APP."
)


@dataclass(frozen=True)
class _Target:
    """A server or a profile, with its cached tools under the names that its patterns see."""

    owner: ServerConfig | ProfileConfig
    tools: dict[str, Tool]

    @classmethod
    def of(cls, paths: Paths, config: Config, owner: ServerConfig | ProfileConfig) -> _Target:
        own = isinstance(owner, ServerConfig)
        servers = [config.servers[owner.name]] if own else Rules(config, owner.name).servers.values()
        catalogs = filter(None, map(CatalogStore(paths).load, servers))
        return cls(owner, {t.name if own else t.full_name: t for catalog in catalogs for t in catalog.tools})

    @property
    def is_app(self) -> bool:
        return isinstance(self.owner, ServerConfig)

    def patterns(self, kind: str) -> tuple[str, ...]:
        return getattr(self.owner, kind) or ()

    def matching(self, pattern: str) -> list[str]:
        return [name for name, tool in self.tools.items() if matches([pattern], name, tool)]

    def spelt(self, pattern: str) -> str:
        """People copy full names from `mcpproxy tools`, and an app's own rules go without the prefix."""
        if self.is_app and not self.matching(pattern):
            return pattern.removeprefix(f"{self.owner.name}__")
        return pattern

    def write(self, editor: ConfigEditor, kind: str, patterns: Sequence[str] | None) -> None:
        editor.set("servers" if self.is_app else "profiles", self.owner.name, kind, patterns)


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
    paths = Paths.find()
    config = load_config(paths.config)
    rows: list[Json] = []
    owners: list[ServerConfig | ProfileConfig] = [*config.servers.values(), *config.profiles.values()]
    for owner in owners:
        target = _Target.of(paths, config, owner)
        place = {"scope": "app" if target.is_app else "profile", "name": owner.name}
        if owner.allow == ():
            rows.append({**place, "rule": "allow", "pattern": None, "matches": []})
        for kind in KINDS:
            rows += [
                {**place, "rule": kind, "pattern": p, "matches": target.matching(p)} for p in target.patterns(kind)
            ]
    if as_json:
        print_json({"rules": rows})
    elif rows:
        cells = [
            (f"{r['scope']} {r['name']}", r["rule"], r["pattern"] or "(nothing)", _some(r["matches"])) for r in rows
        ]
        table(("FOR", "RULE", "PATTERN", "MATCHES"), cells)
    else:
        echo("There are no rules, so every tool is offered. To add one, see: mcpproxy rules --help")


def _adder(kind: str, summary: str) -> None:
    @rules.command(kind, help=summary)
    @click.argument("words", metavar="APP PATTERN...", nargs=-1)
    @_profile_option
    def add(words: tuple[str, ...], profile: str | None) -> None:
        paths = Paths.find()
        with edit_config(paths.config) as editor:
            target, given = _read_words(paths, editor.config, words, profile)
            if not given or not all(given):
                raise click.UsageError("Give at least one pattern, such as 'delete_*' or @writes.")
            patterns = [target.spelt(pattern) for pattern in given]
            target.write(editor, kind, list(dict.fromkeys([*target.patterns(kind), *patterns])))
        for pattern in patterns:
            _describe(target, kind, pattern)
        _summarize(paths, target)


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
    with edit_config(paths.config) as editor:
        target, given = _read_words(paths, editor.config, words, profile)
        if bool(given) == everything:
            raise click.UsageError("Give the patterns to remove, or --all.")
        present = target.patterns(kind)
        gone = [pattern if pattern in present else target.spelt(pattern) for pattern in given]
        for pattern in gone:
            if pattern not in present:
                hint = did_you_mean(pattern, present)
                raise ConfigError(f"{target.owner.name} has no {kind} rule '{pattern}'.{hint} See: mcpproxy rules")
        left = [] if everything else [pattern for pattern in present if pattern not in gone]
        # With no list at all everything is allowed, which taking one pattern away must not bring about.
        empty_allow = kind == "allow" and not everything and not left
        target.write(editor, kind, left if left or empty_allow else None)
    if empty_allow:
        echo("The allow list is now empty, which allows nothing. To allow everything, repeat this with --all.")
    _summarize(paths, target)


def _read_words(
    paths: Paths, config: Config, words: Sequence[str], profile: str | None
) -> tuple[_Target, Sequence[str]]:
    if profile is not None:
        if words and words[0] in config.servers:
            raise click.UsageError(f"With --profile, give no app: write '{words[0]}__PATTERN'.")
        return _Target.of(paths, config, config.profile(profile)), words
    if not words:
        raise click.UsageError("Give an app, or --profile P.")
    return _Target.of(paths, config, config.server(words[0])), words[1:]


def _describe(target: _Target, kind: str, pattern: str) -> None:
    if found := target.matching(pattern):
        echo(f"{kind} '{pattern}' matches {_some(found)}.")
    elif target.tools:
        hint = "" if pattern in MARKS else did_you_mean(pattern, target.tools)
        echo(f"{kind} '{pattern}' is saved, but matches no tool now.{hint}", color="yellow")
    else:
        echo(f"{kind} '{pattern}' is saved.")


def _summarize(paths: Paths, target: _Target) -> None:
    if not target.tools:
        echo(f"No tools of {target.owner.name} are known yet. To list them: mcpproxy index")
        return
    now = Rules(load_config(paths.config), None if target.is_app else target.owner.name)
    offered = [tool for tool in target.tools.values() if now.allows(tool)]
    asking = sum(map(now.needs_approval, offered))
    echo(f"{target.owner.name} now offers {len(offered)} of {len(target.tools)} tools, {asking} with approval.")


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
    paths = Paths.find()
    config = load_config(paths.config)
    rows: list[Json] = []
    for name, found in config.profiles.items():
        offered = sum(map(Rules(config, name).allows, _Target.of(paths, config, found).tools.values()))
        rows.append({**vars(found), "tool_count": offered})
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
    if not is_server_name(name):
        raise ConfigError(f"'{name}' cannot name a profile: use {SERVER_NAME_RULE}.")
    with edit_config(Paths.find().config) as editor:
        if name in editor.config.profiles:
            raise ConfigError(f"There is a profile '{name}' already. To add apps: mcpproxy profile add {name} APP")
        servers = list(dict.fromkeys(editor.config.server(app).name for app in apps))
        values = {"servers": servers or None, "deny": ["@writes"] if read_only else None, "description": description}
        editor.add("profiles", name, values)
    echo(f"Made the profile {name}. A client uses it with: mcpproxy serve --profile {name}")


@profile.command("add")
@click.argument("name")
@click.argument("apps", metavar="APP...", nargs=-1, required=True)
def add_apps(name: str, apps: tuple[str, ...]) -> None:
    """Add apps to a profile."""
    with edit_config(Paths.find().config) as editor:
        servers = editor.config.profile(name).servers
        added = [editor.config.server(app).name for app in apps]
        if servers is not None:
            servers = tuple(dict.fromkeys([*servers, *added]))
            editor.set("profiles", name, "servers", servers)
    echo(f"The apps of {name}: {_apps(servers)}.")


@profile.command("remove")
@click.argument("name")
@click.argument("apps", metavar="APP...", nargs=-1, required=True)
def remove_apps(name: str, apps: tuple[str, ...]) -> None:
    """Take apps out of a profile."""
    with edit_config(Paths.find().config) as editor:
        listed = editor.config.profile(name).servers
        present = tuple(editor.config.servers) if listed is None else listed
        for app in apps:
            if app not in present:
                raise ConfigError(f"The profile {name} has no app '{app}'.{did_you_mean(app, present)}")
        left = [server for server in present if server not in apps]
        editor.set("profiles", name, "servers", left)
    echo(f"The apps of {name}: {_apps(left)}.")


@profile.command()
@click.argument("name")
@click.option("--force", is_flag=True, help="Even if setup made it for a client.")
def delete(name: str, force: bool) -> None:
    """Delete a profile. A client that still names it is offered nothing."""
    with edit_config(Paths.find().config) as editor:
        if (client := editor.config.profile(name).client) and not force:
            raise ConfigError(f"{client} uses the profile {name}. Run mcpproxy setup --undo first, or add --force.")
        editor.remove("profiles", name)
    echo(f"Deleted the profile {name}.")


def _apps(servers: Sequence[str] | None) -> str:
    return "all" if servers is None else ", ".join(servers) or "none"
