import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support.home import Home

CACHE = Path(__file__).parent.parent / ".cache"
REFERENCE_FOLDERS = [CACHE / "ref" / name for name in ("node_modules/.bin", "venv/bin", "venv/Scripts")]
if "REFERENCE_SERVERS" in os.environ:
    REFERENCE_FOLDERS = [Path(os.environ["REFERENCE_SERVERS"])]

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
if (CACHE / "node/bin").is_dir():
    os.environ["PATH"] = f"{CACHE / 'node/bin'}{os.pathsep}{os.environ['PATH']}"
pytest_plugins = [
    f"tests.support.{name}" for name in ("desktop_fixtures", "person_fixtures", "ranker_fixtures", "rig_fixtures")
]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")


@pytest.fixture
def home(tmp_path):
    home = Home(tmp_path)
    yield home
    home.close()


@pytest.fixture(scope="session")
def models_dir():
    from mcpproxy.search.models import install

    folder = Path(os.environ.get("MCPPROXY_MODELS") or CACHE / "models")
    if not install.status(folder).complete:
        install.pull(folder)
    return folder


@pytest.fixture(scope="session")
def reference():
    """Gives the path of a reference server or client that test.sh has installed."""

    def find(name):
        path = shutil.which(name, path=os.pathsep.join(map(str, REFERENCE_FOLDERS)))
        if path is None:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed: run ./test.sh")
        return path

    return find
