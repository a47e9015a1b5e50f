"""MCP on the wire, in both eras. No other package imports the `mcp` SDK."""
