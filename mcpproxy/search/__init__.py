"""Ranking tools for a task, offline. It knows nothing of servers, rules or MCP replies."""
