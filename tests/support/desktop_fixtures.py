import os
import shutil
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from mcpproxy.cli.main import cli
from tests.support.client import until
from tests.support.issuer import Issuer
from tests.support.keyrings import fake_keyring, real_keyring


@pytest.fixture
def run(home, monkeypatch):
    """Runs a command in this process, which saves a start of Python."""
    monkeypatch.chdir(home.root)

    def invoke(*args, input=None, status=0):
        env = {**dict.fromkeys(os.environ), **home.env}
        result = CliRunner().invoke(cli, list(map(str, args)), input=input, env=env, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.output

    return invoke


@pytest.fixture
def ring(home, monkeypatch):
    """A fake keyring, for this process and for those that `home` starts."""
    ring = fake_keyring(home.root / "ring")
    home.env |= ring.env
    for name, value in ring.env.items():
        monkeypatch.setenv(name, value)
    return ring


@pytest.fixture
def gnome(home):
    with real_keyring() as ring:
        home.env |= ring.env
        yield ring
        home.close()


@pytest.fixture
def issuer():
    with Issuer() as issuer:
        yield issuer


class Desktop:
    """Stands where the person's browser would, and keeps the links that it was asked to open, or was led on to."""

    def __init__(self, folder):
        self._file, self.program = folder / "links", folder / "browser"
        self._file.touch()
        # The noise would break the protocol if the browser had the proxy's stdout.
        self.arguments = folder / "arguments"
        self.program.write_text(
            f'#!/bin/sh\necho noise\necho "$1" >> "{self.arguments}"\ncase "$1" in\n'
            f"""file://*) command -p sed -n 's/^<a href="\\([^"]*\\)".*/\\1/p' "${{1#file://}}";;\n"""
            f'*) echo "$1";;\nesac >> "{self._file}"\n'
        )
        self.program.chmod(0o700)

    @property
    def links(self):
        return self._file.read_text().split()

    def link(self, number=1):
        return until(lambda: self.links[number - 1 :])[0]


@pytest.fixture
def desktop(home):
    if sys.platform == "win32":
        pytest.skip("the stand-in browser is a shell script")
    desktop = Desktop(home.root)
    home.env["BROWSER"] = str(desktop.program)
    return desktop


@pytest.fixture(scope="module")
def chromium():
    from playwright.sync_api import sync_playwright

    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Chromium")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        yield browser
        browser.close()


@pytest.fixture
def tab(chromium):
    tab = chromium.new_page(viewport={"width": 900, "height": 700})
    problems = []
    tab.on("console", lambda message: "Content Security Policy" in message.text and problems.append(message.text))
    tab.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
    yield tab
    tab.close()
    assert not problems


@pytest.fixture
def screenshot(tab):
    """Saves the tab as NAME.png when SCREENSHOTS names a folder."""
    folder = os.environ.get("SCREENSHOTS")
    return lambda name: folder and tab.screenshot(path=Path(folder, f"{name}.png"), full_page=True)
