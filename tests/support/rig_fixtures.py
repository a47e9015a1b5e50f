import pytest

from tests.support.rig import Rig


@pytest.fixture(scope="session")
def rigs(tmp_path_factory):
    """Starting a proxy costs more than most tests do, so tests that need no fresh one share one for each era."""
    started = {}

    def get(era):
        if era not in started:
            started[era] = Rig(tmp_path_factory.mktemp(era), era)
        return started[era]

    yield get
    for rig in started.values():
        rig.close()


@pytest.fixture
def rig(rigs, tmp_path):
    with rigs("legacy").lent(tmp_path) as rig:
        yield rig


@pytest.fixture
def modern_rig(rigs, tmp_path):
    with rigs("modern").lent(tmp_path) as rig:
        yield rig


@pytest.fixture(params=["legacy", "modern"])
def either_rig(request, rigs, tmp_path):
    with rigs(request.param).lent(tmp_path) as rig:
        yield rig
