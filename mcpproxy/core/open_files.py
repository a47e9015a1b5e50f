"""The limit on open files, which bounds how many servers and windows one process can serve."""

import sys
from contextlib import suppress

# Linux's usual limit. Servers inherit it, and one that calls select() could not use a higher descriptor.
ENOUGH = 1024


def raise_open_file_limit() -> None:
    """macOS allows 256 unless a process asks for more. Each server takes at least three."""
    if sys.platform != "win32":
        import resource

        with suppress(OSError, ValueError):
            soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
            if 0 <= soft < ENOUGH:
                resource.setrlimit(resource.RLIMIT_NOFILE, (min(ENOUGH, hard) if hard >= 0 else ENOUGH, hard))
