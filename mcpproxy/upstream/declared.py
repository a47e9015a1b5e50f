"""The capabilities of a client by which a server may choose the tools that it lists."""

from __future__ import annotations

from mcpproxy.protocol.client import Client

# Parts of a capability that some clients lack, and that a server's tool may need.
_PARTS = (("elicitation", "url"), ("sampling", "tools"))


def declared_by(client: Client) -> list[str]:
    """Their names, such as "sampling" and "elicitation.url", under which its catalog is cached."""
    offered = client.capabilities
    parts = [f"{name}.{part}" for name, part in _PARTS if isinstance(offered.get(name), dict) and part in offered[name]]
    return sorted([*offered, *parts])
