"""mcpproxy's time and memory beside a direct connection, an earlier release and FastMCP."""
