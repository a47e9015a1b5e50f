"""Unpacking `home_v1/`, a home that the first release made, and what that home was made from."""

import json
import os
import shutil
import sqlite3
import sys
from contextlib import closing, suppress
from pathlib import Path

from tests.support.client import until
from tests.support.home import MOCK_SERVER
from tests.support.issuer import Issuer

FOLDER = Path(__file__).with_name("home_v1")
USER_MARK = "<user>"
# A login is bound to its URL. This port is below the range that systems hand out by themselves.
ISSUER_PORT = 28731
SECRET = "n0t3s-k3y-0f-th3-f1rst-r3l3as3"
NOTES_TOOLS = ["env", "erase_note", "erase_all"]
CLIENT_FILES = {
    ".cursor/mcp.json": (
        "\ufeff{\r\n"
        "  // My servers\r\n"
        '  "mcpServers": {\r\n'
        '\t"notes": { "command": "python", "args": ["-S", "${env:MOCK_SERVER}", "${env:MOCKS}/notes.json"],\r\n'
        f'\t  "env": {{"NOTES_API_KEY": "{SECRET}"}} }},\r\n'
        "  }\r\n"
        "}"
    ).encode(),
    ".codex/config.toml": (
        b'model = "small"  # for now\n\n'
        b"[mcp_servers.clock]\ncommand = 'python'\n"
        b"args = ['-m', 'clock']\nenabled = false\n"
    ),
}


def mock_variables(home):
    """The stored entries name their programs through these, and so hold no path."""
    path = os.pathsep.join([str(Path(sys.executable).parent), home.env["PATH"]])
    return {"PATH": path, "MOCK_SERVER": str(MOCK_SERVER), "MOCKS": str(home.root / "mocks")}


class _FixedIssuer(Issuer):
    def server_bind(self):
        self.server_address = ("127.0.0.1", ISSUER_PORT)
        super().server_bind()


def issuer_at_its_port():
    def bind():
        # Another run of the tests may have the port for a moment.
        with suppress(OSError):
            return _FixedIssuer()

    return until(bind)


def unpack(home, ring):
    """Put the files and keyring entries in place. Returns what the issuer knew."""
    shutil.copy(FOLDER / "config.toml", home.paths.config)
    shutil.copytree(FOLDER / "data", home.paths.data)
    for path in (home.paths.config, home.paths.data / "setup.json"):
        path.write_text(path.read_text().replace(USER_MARK, json.dumps(str(home.user))[1:-1]))
    for dump in list(home.paths.data.rglob("*.sql")):
        with closing(sqlite3.connect(dump.with_suffix(""))) as db:
            db.executescript(dump.read_text(encoding="utf-8"))
        dump.unlink()
    outside = json.loads((FOLDER / "outside.json").read_text())
    for name, text in outside["clients"].items():
        (home.user / name).parent.mkdir(exist_ok=True)
        (home.user / name).write_bytes(text.encode())
    for key, value in outside["keyring"].items():
        ring.put(key, value)
    home.env |= mock_variables(home)
    return outside["issuer"]
