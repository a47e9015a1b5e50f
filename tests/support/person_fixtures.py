import os
from unittest import mock

import pytest

from tests.support.keyrings import NO_KEYRING, fake_keyring
from tests.support.person import Person


@pytest.fixture
def person(home, tmp_path, monkeypatch):
    ring = fake_keyring(tmp_path / "ring")
    home.env |= ring.env | {"APPDATA": str(home.user / "Roaming"), "LOCALAPPDATA": str(home.user / "Local")}
    project = home.user / "my projét"
    project.mkdir()
    monkeypatch.chdir(project)
    with mock.patch.dict(os.environ, home.env, clear=True):
        yield Person(home, ring, project)


@pytest.fixture
def no_keyring(person):
    os.environ.update(NO_KEYRING)
