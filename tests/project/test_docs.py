import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from mcpproxy.stores.config.load import parse_config

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def test_every_config_example_loads():
    blocks = [
        (page.name, textwrap.dedent(block))
        for page in PAGES
        for block in re.findall(r"```toml\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    ]
    assert blocks
    for name, block in blocks:
        parse_config(block, name)


def test_the_command_reference_matches_help():
    # In a new process, since click keeps the help option of a command that another test has run without its parent.
    code = "import runpy, sys; sys.stdout.buffer.write(runpy.run_path(sys.argv[1])['render']().encode())"
    rendered = subprocess.check_output([sys.executable, "-c", code, ROOT / "scripts/command_reference.py"]).decode()
    written = (ROOT / "docs/commands.md").read_text(encoding="utf-8")
    # Only later versions of click put an optional command in brackets.
    written, rendered = (text.replace("[COMMAND]", "COMMAND") for text in (written, rendered))
    assert written == rendered, "run: python scripts/command_reference.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!\w+:)([^)#\s]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
