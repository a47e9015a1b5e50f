"""Starting the hub so that it belongs to no window: not to its process tree, its directory or its environment."""

from __future__ import annotations

import os
import re
import subprocess
import sys
from pathlib import Path

from mcpproxy.core.paths import Paths
from mcpproxy.hub.build import PACKAGE, build_id
from mcpproxy.hub.posts import Posts
from mcpproxy.hub.shared_entry import session_variables

# What Python needs, and the keyring, which holds the key to the login of a remote server that is shared.
_NEEDED = re.compile(r"PYTHON|LD_|DYLD_|XDG_|MCPPROXY_DEBUG|.*KEYRING")


def spawn_hub(paths: Paths, posts: Posts, *, for_search: bool) -> subprocess.Popen[bytes]:
    """The process exits with a code other than 0 if it gives up. On POSIX the hub is its child. Raises OSError."""
    if getattr(sys, "frozen", False) or not sys.executable:
        raise FileNotFoundError("this program has no Python interpreter to run it with")
    env = {name: value for name, value in os.environ.items() if _NEEDED.match(name)}
    env |= session_variables(os.environ) | {"PATH": os.defpath, "PYTHONPATH": os.pathsep.join(_import_path())}
    # numpy would start a spinning thread for each core, for matrices that are too small to gain by it.
    env["OPENBLAS_NUM_THREADS"] = "1"
    places = [posts.folder, posts.home, paths.config, paths.data, paths.cache, paths.models]
    argv = [
        sys.executable,
        "-P",
        "-m",
        "mcpproxy.hub",
        build_id(),
        "search" if for_search else "share",
        *map(str, places),
    ]

    def spawn(flags: int) -> subprocess.Popen[bytes]:
        nothing, root = subprocess.DEVNULL, Path(sys.executable).anchor
        return subprocess.Popen(
            argv,
            stdin=nothing,
            stdout=nothing,
            stderr=nothing,
            env=env,
            cwd=root,
            start_new_session=True,
            creationflags=flags,
        )

    if sys.platform == "win32":
        # DETACHED_PROCESS would make the launcher of a virtual environment open a console for the interpreter.
        flags = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP
        try:
            return spawn(flags | subprocess.CREATE_BREAKAWAY_FROM_JOB)
        except OSError:
            # The client's job lets nothing leave. The hub then ends with this window, and another starts the next.
            return spawn(flags)
    return spawn(0)


def _import_path() -> list[str]:
    """This process's, less the working directory that `python -m` puts first, unless the package is there."""
    folders = [Path(entry).absolute() for entry in sys.path]
    if not sys.flags.safe_path and folders[0] != PACKAGE.parent:
        del folders[0]
    return [str(folder) for folder in dict.fromkeys([*folders, PACKAGE.parent])]
