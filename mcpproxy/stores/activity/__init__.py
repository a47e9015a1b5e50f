"""The local log of searches, calls, decisions and changed tools."""

from mcpproxy.stores.activity.recorder import Activity

__all__ = ["Activity"]
