"""The root command. A command's module is imported only when it runs, which keeps `serve` quick to start."""

from __future__ import annotations

import importlib
from typing import Any

import click

from mcpproxy import __version__
from mcpproxy.cli.output import echo
from mcpproxy.core.errors import ProxyError
from mcpproxy.core.names import did_you_mean

COMMANDS = {
    "setup": "setup_command:setup",
    "ui": "ui_command:ui",
    "serve": "serve_command:serve",
    "add-server": "server_commands:add_server",
    "remove-server": "server_commands:remove_server",
    "find": "registry_commands:find",
    "enable": "server_commands:enable",
    "disable": "server_commands:disable",
    "apps": "gateway_commands:apps",
    "tools": "gateway_commands:tools",
    "search": "gateway_commands:search",
    "call": "gateway_commands:call",
    "index": "gateway_commands:index",
    "status": "running_commands:status",
    "stop": "running_commands:stop",
    "restart": "running_commands:restart",
    "share": "running_commands:share",
    "unshare": "running_commands:unshare",
    "forget": "forget_command:forget",
    "rules": "rule_commands:rules",
    "profile": "rule_commands:profile",
    "approve": "approval_commands:approve",
    "approvals": "approval_commands:approvals",
    "changes": "change_commands:changes",
    "secret": "secret_commands:secret",
    "login": "login_commands:login",
    "logout": "login_commands:logout",
    "log": "activity_commands:log",
    "logs": "logs_command:logs",
    "stats": "activity_commands:stats",
    "export": "transfer_commands:export",
    "import": "transfer_commands:import_file",
    "doctor": "doctor_command:doctor",
    "models": "model_commands:models",
    "eval": "eval_command:evaluate",
    "completion": "completion:completion",
    "claude-hook": "claude_hook_command:claude_hook",
}


class Root(click.Group):
    """Loads a command's module when it is named, and prints our errors without a traceback."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            if ctx.resilient_parsing:
                return None
            ctx.fail(f"No such command '{cmd_name}'.{did_you_mean(cmd_name, COMMANDS)}")
        module, _, name = COMMANDS[cmd_name].partition(":")
        command: click.Command = getattr(importlib.import_module(f"mcpproxy.cli.{module}"), name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ProxyError as error:
            echo(f"Error: {error.message}", err=True, color="red")
            if error.extra.get("stderr"):
                echo(f"The server's last output:\n{error.extra['stderr']}", err=True)
        except BrokenPipeError:
            raise
        except OSError as error:
            echo(f"Error: {error}", err=True, color="red")
        raise click.exceptions.Exit(1)


@click.group(cls=Root, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="mcpproxy", message="%(prog)s %(version)s")
def cli() -> None:
    """All your MCP servers behind three tools, ranked offline."""
