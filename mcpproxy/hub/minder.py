"""Ending a frozen hub when no window is left to do so. On POSIX only: it is a shell, which costs almost no memory."""

from __future__ import annotations

import asyncio
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

ROUND_SECONDS = 2
# How many rounds a silent hub is given when it is suspended, and otherwise. A window that waits for it acts sooner.
SUSPENDED_ROUNDS, SILENT_ROUNDS = 3, 30
# Each round it writes a line, and the hub's event loop answers with a signal. Once the hub is gone, the write ends the
# shell. It counts rounds and not the clock, so a laptop that has slept does not find its hub overdue.
_SCRIPT = """
trap 'missed=0' USR1
missed=0
while missed=$((missed + 1)) && echo && sleep "$1"; do
    [ "$missed" -ge "$2" ] || continue
    state=$(ps -o stat= -p $PPID || cut -d' ' -f3 /proc/$PPID/stat)
    case $state in *T*) ;; *) [ "$missed" -ge "$3" ] || continue ;; esac
    echo && kill -9 $PPID
done
"""


@contextmanager
def minded() -> Iterator[None]:
    """This process is killed if its event loop stops within the block. Its watchdog then ends its servers."""
    if sys.platform == "win32" or not (shell := _start_shell()):
        yield
        return
    assert shell.stdout
    loop, lines = asyncio.get_running_loop(), shell.stdout.fileno()

    def answer() -> None:
        if os.read(lines, 1024):
            shell.send_signal(signal.SIGUSR1)
        else:
            loop.remove_reader(lines)

    with shell:
        loop.add_reader(lines, answer)
        try:
            yield
        finally:
            loop.remove_reader(lines)
            if shell.poll() is None:
                # macOS refuses to signal a group whose processes have all just ended.
                with suppress(OSError):
                    os.killpg(shell.pid, signal.SIGKILL)


def _start_shell() -> subprocess.Popen[bytes] | None:
    limits = map(str, (ROUND_SECONDS, SUSPENDED_ROUNDS, SILENT_ROUNDS))
    with suppress(OSError):
        argv = ["/bin/sh", "-c", _SCRIPT, "mcpproxy-minder", *limits]
        return subprocess.Popen(argv, stdout=subprocess.PIPE, start_new_session=True)
    return None
