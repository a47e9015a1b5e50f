"""The real Claude Code with and without the proxy, under the same rules."""
