"""Atomic writes, when a file is in use or a writer was killed."""

import os
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from mcpproxy.core import files


def test_a_write_waits_for_a_reader_that_has_the_file_open(tmp_path, monkeypatch):
    path = tmp_path / "config.toml"
    path.write_text("old")
    reader, replace = path.open(), Path.replace

    def as_on_windows(self, target):
        if not reader.closed:
            raise PermissionError(13, "Access is denied")
        return replace(self, target)

    if sys.platform != "win32":
        monkeypatch.setattr(files, "sys", type("Windows", (), {"platform": "win32"}))
        monkeypatch.setattr(Path, "replace", as_on_windows)
    with monkeypatch.context() as impatient, pytest.raises(PermissionError, match="close that program"):
        impatient.setattr(files.when_free, "__defaults__", (0.05,))
        files.write_atomic(path, b"new")
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]
    threading.Timer(0.1, reader.close).start()
    files.write_atomic(path, b"new")
    assert path.read_text() == "new"


def test_the_next_write_removes_what_a_killed_writer_left_and_nothing_else(tmp_path):
    program = "import os, sys, pathlib; from mcpproxy.core import files; os.fsync = lambda _: os._exit(9); "
    subprocess.run(
        [sys.executable, "-c", program + "files.write_atomic(pathlib.Path(sys.argv[1]), b'x')", tmp_path / "a"]
    )
    assert len(list(tmp_path.iterdir())) == 1
    others = {f".a.mcpproxy-{os.getpid()}.busy.tmp", ".a.1234.tmp"}
    for name in others:
        (tmp_path / name).touch()
    files.write_atomic(tmp_path / "a", b"y")
    assert {path.name for path in tmp_path.iterdir()} == {"a", *others}
