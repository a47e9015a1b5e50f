"""The official MCP registry: a local copy of its list, searching that, and turning an entry into a server."""
