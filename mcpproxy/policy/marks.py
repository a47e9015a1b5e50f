"""What a tool's `_meta` says about who may call it, and about its view (the MCP Apps extension)."""

from __future__ import annotations

from mcpproxy.core.types import Json, Tool

ALWAYS_ASKS = "anthropic/requiresUserInteraction"
# The first drafts of MCP Apps used this flat key, and its SDK still writes both.
FLAT_VIEW_KEY = "ui/resourceUri"


def always_asks(tool: Tool) -> bool:
    return _meta(tool).get(ALWAYS_ASKS) is True


def is_for_model(tool: Tool) -> bool:
    return _is_for(tool, "model")


def is_for_view(tool: Tool) -> bool:
    return _is_for(tool, "app")


def view_uri(tool: Tool) -> str | None:
    """The `ui://` resource that shows this tool's results."""
    uri = _ui(tool).get("resourceUri") or _meta(tool).get(FLAT_VIEW_KEY)
    return uri if isinstance(uri, str) else None


def _is_for(tool: Tool, audience: str) -> bool:
    visibility = _ui(tool).get("visibility")
    return audience in visibility if isinstance(visibility, list) else visibility in (None, audience)


def _meta(tool: Tool) -> Json:
    meta = tool.definition.get("_meta")
    return meta if isinstance(meta, dict) else {}


def _ui(tool: Tool) -> Json:
    ui = _meta(tool).get("ui")
    return ui if isinstance(ui, dict) else {}
