"""A server's stderr, kept for `mcpproxy logs`."""

import itertools

from mcpproxy.core.masking import Masker
from mcpproxy.stores.server_logs import MAX_FILE_BYTES, ServerLogs, StderrRecorder
from tests.support.client import until

SECRET = "hunter22-hunter23"


def recorder_for(home):
    masker = Masker()
    masker.add("app/KEY", SECRET)
    return ServerLogs(home.paths), StderrRecorder(ServerLogs(home.paths), masker.diagnostic)


def test_a_secret_that_arrives_in_pieces_is_masked_whole(home):
    logs, recorder = recorder_for(home)
    recorder.add("app", b"\x1b[31mready\x1b[0m\nthe key is " + SECRET[:9].encode())
    assert until(lambda: logs.read("app")).endswith("] ready")
    recorder.add("app", SECRET[9:].encode() + b"\nno line end")
    recorder.close()
    assert "hunter" not in logs.read("app") and "the key is [secret app/KEY]" in logs.read("app")
    assert logs.read("app", 1).endswith("] no line end") and logs.read("other") == ""


def test_a_flood_keeps_the_newest_lines_in_bounded_files(home):
    logs, recorder = recorder_for(home)
    for number in range(12):
        recorder.add("app", f"{SECRET} {number}\n".encode() * 20_000)
        recorder.close()
    assert logs.read("app", 1).endswith(" 11") and "hunter" not in logs.read("app", 0)
    assert sum(path.stat().st_size for path in home.paths.data.rglob("*.log")) <= 2 * MAX_FILE_BYTES


def test_following_misses_no_line_when_the_file_is_moved_aside(home):
    logs = ServerLogs(home.paths)
    logs.append("app", ["old" * 500] * 165)
    fresh = logs.follow("app")
    wanted = [f"{number}" * 1500 for number in range(9)]
    for line in wanted:
        logs.append("app", [line])
    assert [line.rpartition(" ")[2] for line in itertools.islice(fresh, 9)] == wanted
    assert list(home.paths.data.rglob("*.old.log"))


def test_the_last_words_are_those_of_the_latest_run(home):
    logs = ServerLogs(home.paths)
    assert logs.last_words("app", 9) == ""
    logs.append("app", ["first"])
    (file,) = home.paths.data.glob("server-logs-*/*.log")
    run = "2026-01-01 10:00:00 [7] Traceback\n2026-01-01 10:00:01 [7]   at line 2\n"
    for earlier in ("2026-01-01 09:00:00 [7] long ago\n", "2026-01-01 10:00:00 [8] another window\n"):
        file.write_bytes((earlier + run).encode())
        assert logs.last_words("app", 9) == "Traceback\n  at line 2"
