import anyio
import pytest

from mcpproxy.core.supervisor import supervised


def test_a_failing_job_or_timer_is_logged_and_stops_nothing_else(caplog):
    turns = []

    async def broken():
        raise OSError("the disk")

    async def main():
        third = anyio.Event()

        def turn():
            turns.append(1)
            if len(turns) == 3:
                third.set()
            raise ValueError("the timer")

        async with supervised() as supervisor:
            supervisor.start(broken)
            supervisor.repeat(0.001, turn)
            await third.wait()

    anyio.run(main)
    assert "the disk" in caplog.text and "the timer" in caplog.text


def test_jobs_and_timers_end_with_the_block_whose_own_error_comes_out_plain():
    happened = []

    async def endless():
        try:
            await anyio.sleep_forever()
        finally:
            happened.append("cancelled")

    async def main():
        with pytest.raises(KeyError):
            async with supervised() as supervisor:
                supervisor.start(endless)
                await anyio.wait_all_tasks_blocked()
                supervisor.later(0, lambda: happened.append("timer"))
                raise KeyError
        supervisor.start(endless)
        await anyio.sleep(0.01)

    anyio.run(main)
    assert happened == ["cancelled"]
