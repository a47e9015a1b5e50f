"""`warm_on_search`: starting the app of a good first hit while the model is still reading the reply."""

from __future__ import annotations

from collections.abc import Sequence

from mcpproxy.core.types import Tool
from mcpproxy.gateway.context import Context
from mcpproxy.upstream.server import Upstream

MAX_APPS = 2
# An app that is not called within this time stops again.
WARM_SECONDS = 30.0
# These bridges to remote servers open a login page by themselves as they start.
_OPENS_PAGES = ("mcp-remote", "mcp-remote-client")


def warm_apps(context: Context, first_hits: Sequence[Tool]) -> None:
    """A command's search starts nothing, since no call follows it."""
    if not context.settings.config.gateway.warm_on_search or context.client.terminal:
        return
    servers, rules = context.pool.servers, context.settings.rules
    apps = dict.fromkeys(
        tool.server for tool in first_hits if tool.server in servers and not rules.needs_approval(tool)
    )
    for upstream in [servers[app] for app in apps if _starts_quietly(servers[app])][:MAX_APPS]:
        upstream.warm(WARM_SECONDS)


def _starts_quietly(upstream: Upstream) -> bool:
    words = (upstream.config.command or "", *upstream.config.args)
    bridged = any(word.replace("\\", "/").rpartition("/")[2].partition("@")[0] in _OPENS_PAGES for word in words)
    return upstream.status()[0] in ("idle", "starting", "ready") and not bridged
