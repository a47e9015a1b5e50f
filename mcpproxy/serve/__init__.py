"""The stdio front end: it turns MCP requests of either era into gateway calls, and decides nothing."""
