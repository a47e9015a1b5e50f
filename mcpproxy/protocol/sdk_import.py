"""Importing the parts of the `mcp` SDK that are used, without the rest.

The package's `__init__` imports its HTTP server, HTTP client and cryptography, which is more than half of a start's
time and memory. Local servers need only `mcp.shared`, and a remote one imports what it needs when it connects.
"""

from __future__ import annotations

import importlib.util
import sys
from typing import Any


def defer_package_import() -> None:
    """Register the package without running its `__init__`, which then runs if anyone asks it for a name."""
    spec = importlib.util.find_spec("mcp") if "mcp" not in sys.modules else None
    if spec is None or spec.loader is None:
        return
    package, loader = importlib.util.module_from_spec(spec), spec.loader

    def complete(name: str) -> Any:
        del vars(package)["__getattr__"]
        loader.exec_module(package)
        return getattr(package, name)

    vars(package)["__getattr__"] = complete
    sys.modules["mcp"] = package


def import_types_first() -> None:
    """Import the SDK's models while the call stack is still shallow.

    Building them recurses deeply. Begun under a long chain of our own imports, that recursion keeps crossing the end of
    a block of CPython's frame stack, which is allocated and freed each time. That costs a sixth of a start.
    """
    import mcp_types  # noqa: F401
