"""Opening a link in the person's browser, from a process whose stdio belongs to the protocol."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import threading
from html import escape
from pathlib import Path

# A launcher that fails does so at once. One that is still running after this is taken to be the browser.
LAUNCH_SECONDS = 1.5
_OPEN = "import sys, webbrowser; sys.exit(not webbrowser.open(sys.argv[1]))"
_REDIRECT = """<!doctype html>
<meta charset="utf-8"><meta http-equiv="refresh" content="0;url={url}"><title>mcpproxy</title>
<a href="{url}">Go on to mcpproxy</a>
"""


def has_browser() -> bool:
    return sys.platform in ("win32", "darwin") or any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")))


def open_privately(url: str) -> Path | None:
    """Open a link that is a secret. Returns a file to delete when the link is done with, or None if nothing opened.

    Every user of the machine can read a process's arguments, so the browser gets a private file that leads on.
    """
    # A browser from a snap has a /tmp of its own, and may read no hidden folder.
    confined = any(Path("/snap/bin", name).exists() for name in ("firefox", "chromium", "brave"))
    try:
        handle, name = tempfile.mkstemp(prefix="mcpproxy-", suffix=".html", dir=Path.home() if confined else None)
        with os.fdopen(handle, "w", encoding="utf-8") as file:
            file.write(_REDIRECT.format(url=escape(url)))
    except OSError:
        return None
    if open_browser(Path(name).as_uri()):
        return Path(name)
    Path(name).unlink(missing_ok=True)
    return None


def open_browser(url: str) -> bool:
    """Whether a browser seems to have started. It may wait LAUNCH_SECONDS, so call it in a worker thread."""
    if not has_browser():
        return False
    # `webbrowser` lends its stdio to the browser and may wait for it. Without TERM it tries no text browser.
    env = {name: value for name, value in os.environ.items() if name != "TERM"}
    try:
        process = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _OPEN, url],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=env,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        return process.wait(LAUNCH_SECONDS) == 0
    except subprocess.TimeoutExpired:
        threading.Thread(target=process.wait, name="browser", daemon=True).start()
        return True
    except OSError:
        return False
