import os
import subprocess
import sys
import threading

import anyio
import psutil
import pytest

from mcpproxy.core.children import open_child

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="asyncio starts the children on Windows")


def python(code):
    return open_child([sys.executable, "-S", "-c", code], os.environ, None)


def test_the_loop_runs_on_while_a_program_is_slow_to_load(monkeypatch):
    real, loading, loop_ran = subprocess.Popen, threading.Event(), threading.Event()

    def slow(*arguments, **options):
        loading.set()
        assert loop_ran.wait(30)
        return real(*arguments, **options)

    async def tick():
        await anyio.to_thread.run_sync(loading.wait)
        loop_ran.set()

    async def main():
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(tick)
            async with await python("import sys; print(len(sys.stdin.read())); sys.exit(3)") as child:
                await child.stdin.send(b"x" * 3_000_000)
                await child.stdin.aclose()
                return b"".join([chunk async for chunk in child.stdout]), await child.wait()

    monkeypatch.setattr(subprocess, "Popen", slow)
    assert anyio.run(main) == (b"3000000\n", 3)


def test_writing_to_a_child_that_has_ended_is_an_error():
    async def main():
        async with await python("") as child:
            await child.wait()
            with pytest.raises(anyio.BrokenResourceError):
                await child.stdin.send(b"late")

    anyio.run(main)


def test_a_child_that_reads_nothing_and_stays_is_killed_and_leaves_no_pipe_open():
    async def main():
        before = psutil.Process().num_fds()
        child = await python("import time; time.sleep(600)")
        for step in (lambda: child.stdin.send(b"x" * 3_000_000), child.aclose):
            with anyio.move_on_after(0.05):
                await step()
        return await child.wait(), psutil.Process().num_fds() - before

    code, new_descriptors = anyio.run(main)
    assert code == -9
    assert new_descriptors <= 0


def test_output_that_arrived_before_the_pipe_was_closed_is_still_received():
    async def main():
        async with await python("import os; os.write(1, b'first, last')") as child:
            first = await child.stdout.receive(7)
            await child.stdout.aclose()
            return first, [chunk async for chunk in child.stdout]

    assert anyio.run(main) == (b"first, ", [b"last"])
