"""Secrets, kept in the OS keyring and nowhere else."""

from mcpproxy.stores.secrets.named import Secrets, check_name, check_value

__all__ = ["Secrets", "check_name", "check_value"]
