"""Remakes `home_v1/`, the files that the first release stores, by running that release. It needs Linux.

git worktree add ../release 81382c1
python -m tests.upgrade.make_home ../release
"""

import json
import os
import re
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from subprocess import run

from tests.support.client import RawClient, body, until
from tests.support.helpers import visit
from tests.support.home import Home, Mock
from tests.support.keyrings import fake_keyring
from tests.upgrade.stored_home import CLIENT_FILES, FOLDER, NOTES_TOOLS, USER_MARK, issuer_at_its_port, mock_variables

# The client's entry gets a path that is the same on every machine.
PROGRAM = """
import sys; sys.path.insert(0, sys.argv.pop(1))
from mcpproxy.clients import proxy_entry; proxy_entry.launcher = lambda: ["/usr/local/bin/mcpproxy"]
from mcpproxy.__main__ import main; main()
"""
ADDED_BY_HAND = """
# Kept for the quarterly report.
[servers.ledger]
command = "python"
args = ["-S", "${MOCK_SERVER}", "${MOCKS}/ledger.json"]
hold_changed_tools = true
deny = ["void_*"]

[servers.work]
url = "%s"
"""


def use(release, home, issuer):
    argv = [sys.executable, "-c", PROGRAM, str(release)]
    Mock(home.root / "mocks", "notes", {"tools": NOTES_TOOLS})
    ledger = Mock(home.root / "mocks", "ledger", {"tools": ["add_entry", "void_entry"]})
    for name, data in CLIENT_FILES.items():
        (home.user / name).parent.mkdir(exist_ok=True)
        (home.user / name).write_bytes(data)
    for command in ("setup --yes", "rules confirm notes erase_*"):
        run([*argv, *command.split()], env=home.env, cwd=home.root, check=True)
    with (home.user / ".config/mcpproxy-py/config.toml").open("a") as config:
        config.write(ADDED_BY_HAND % issuer.url)
    always = {"elicitation/create": lambda params: {"action": "accept", "content": {"always": True}}}
    with RawClient([*argv, "serve"], home.env, capabilities={"elicitation": {}}, answers=always) as proxy:
        visit(body(proxy.use("work__whoami"))["url"])
        until(lambda: proxy.apps()["work"]["connected"])
        proxy.found("erase a note")
        for name in ("notes__erase_note", "ledger__add_entry", "work__whoami"):
            assert not proxy.use(name).get("isError")
    ledger.respec(tools=["add_entry", "void_entry", "pay_out"])
    run([*argv, "index"], env=home.env, check=False)


def keep(home, ring, issuer):
    shutil.rmtree(FOLDER, ignore_errors=True)
    shutil.copytree(
        home.user / ".local/share/mcpproxy-py/data", FOLDER / "data", ignore=shutil.ignore_patterns("*.lock", "*.log")
    )
    shutil.copy(home.user / ".config/mcpproxy-py/config.toml", FOLDER)
    for path in (FOLDER / "config.toml", FOLDER / "data/setup.json"):
        path.write_text(path.read_text().replace(str(home.user), USER_MARK))
    for database in [path for path in FOLDER.rglob("*") if path.is_file() and path.read_bytes()[:6] == b"SQLite"]:
        with closing(sqlite3.connect(database)) as db:
            version = db.execute("PRAGMA user_version").fetchone()[0]
            dump = "\n".join([*db.iterdump(), f"PRAGMA user_version = {version};\n"])
        # SQLite cannot read its own spelling of infinity.
        Path(f"{database}.sql").write_text(re.sub(r",Inf\b", ",9e999", dump))
        database.unlink()
    outside = {
        "clients": {name: (home.user / name).read_bytes().decode() for name in CLIENT_FILES},
        "keyring": ring.entries(),
        "issuer": {key: getattr(issuer, key) for key in ("clients", "access", "refresh")},
    }
    (FOLDER / "outside.json").write_text(json.dumps(outside, indent=1) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, issuer_at_its_port() as issuer:
        home, ring = Home(Path(folder)), fake_keyring(Path(folder, "ring"))
        home.env |= ring.env | mock_variables(home)
        del home.env["MCPPROXY_HOME"]
        use(os.path.realpath(sys.argv[1]), home, issuer)
        keep(home, ring, issuer)
