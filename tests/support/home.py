"""A throw-away MCPPROXY_HOME, with mock servers, commands and proxies that run in it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import tomlkit

from mcpproxy.core.files import write_atomic
from mcpproxy.core.paths import Paths
from tests.support.client import DEADLINE, RawClient

MOCK_SERVER = Path(__file__).with_name("mock_server.py")
MCPPROXY = [sys.executable, "-m", "mcpproxy"]
_PERSONAL = ("MCPPROXY_", "XDG_", "DBUS_", "DISPLAY", "WAYLAND_", "CLAUDE_", "CODEX_")


class Mock:
    """A mock server's spec file and journal."""

    def __init__(self, folder, name, spec, script=MOCK_SERVER):
        self.path = folder / f"{name}.json"
        self.entry = {"command": sys.executable, "args": ["-S", str(script), str(self.path)]}
        self.respec(**spec)

    def respec(self, **spec):
        """Change what the server is at its next start."""
        self.path.write_text(json.dumps(spec), encoding="utf-8")

    def received(self, method):
        journal = self.path.with_suffix(".journal")
        lines = journal.read_text(encoding="utf-8").split("\n")[:-1] if journal.exists() else []
        return [entry for entry in map(json.loads, lines) if entry.get("method") == method]

    @property
    def calls(self):
        return [entry["params"] for entry in self.received("tools/call")]

    @property
    def pids(self):
        """One for each start."""
        return [entry["pid"] for entry in self.received("start")]


class Home:
    """Edit `config` and `save()` it. Searches use keywords alone unless `env` gets MCPPROXY_MODELS."""

    def __init__(self, root):
        self.root, self.folder, self.user = root, root / "home", root / "user"
        for folder in (self.folder, self.user, root / "mocks"):
            folder.mkdir(parents=True)
        self.paths = Paths(*(self.folder / name for name in ("config.toml", "data", "cache", "models")))
        self.env = {key: value for key, value in os.environ.items() if not key.startswith(_PERSONAL)}
        self.env |= {
            "MCPPROXY_HOME": str(self.folder),
            # No test may reach the real registry.
            "MCPPROXY_REGISTRY": "none",
            "HOME": str(self.user),
            "USERPROFILE": str(self.user),
            "PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring",
        }
        self.config = {"version": 1, "servers": {}}
        self._clients = []

    def save(self):
        write_atomic(self.paths.config, tomlkit.dumps(self.config).encode(), durable=False)

    def add(self, name, **settings):
        self.config["servers"][name] = settings
        self.save()

    def mock(self, name, tools=("echo",), *, settings=None, script=MOCK_SERVER, **spec):
        mock = Mock(self.root / "mocks", name, {"tools": list(tools), **spec}, script)
        self.add(name, **{**mock.entry, **(settings or {})})
        return mock

    def run(self, *args, input="", status=0, cwd=None):
        """Run a command, and check its exit status unless that is None."""
        done = subprocess.run(
            [*MCPPROXY, *map(str, args)],
            input=input,
            env=self.env,
            cwd=cwd or self.root,
            capture_output=True,
            encoding="utf-8",
            timeout=DEADLINE,
        )
        assert status in (None, done.returncode), done.stdout + done.stderr
        return done

    def serve(self, *flags, **options):
        client = RawClient([*MCPPROXY, "serve", *flags], self.env, **{"cwd": self.root, **options})
        self._clients.append(client)
        return client

    def close(self):
        for client in self._clients:
            client.close()
        assert not [line for client in self._clients for line in client.noise], "stdout is for the protocol alone"
