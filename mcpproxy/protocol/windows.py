"""The SDK's helpers for Windows: a child in a Job Object, which ends all its descendants, and the standard handles."""

from __future__ import annotations

import subprocess
import sys
from typing import Any

if sys.platform == "win32":
    from mcp.os.win32 import utilities

    async def open_in_job(argv: list[str], env: dict[str, str], cwd: str | None) -> Any:
        pipe: Any = subprocess.PIPE
        return await utilities.create_windows_process(argv[0], argv[1:], env, pipe, cwd)

    async def end_job(process: Any) -> None:
        await utilities.terminate_windows_process_tree(process)

    def rebind_standard_handle(descriptor: int) -> None:
        """Make Windows's own standard handle follow a descriptor that was replaced, so that children follow too."""
        utilities.rebind_std_handle_to_fd(descriptor)
