"""The Python front end. Only what `mcpproxy.__all__` names is public."""
