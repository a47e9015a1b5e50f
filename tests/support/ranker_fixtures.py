from contextlib import ExitStack, closing

import pytest

from mcpproxy.search.encoders import Embedder
from mcpproxy.search.ranker import Ranker
from tests.support.ranking import REFERENCE_TOOLS, paths


@pytest.fixture(scope="session")
def shared_home(tmp_path_factory):
    return tmp_path_factory.mktemp("vectors")


@pytest.fixture(scope="session")
def ranker(shared_home, models_dir):
    """The reference servers' tools, fully indexed."""
    with closing(Ranker(paths(shared_home, models_dir))) as ranker:
        ranker.set_tools(REFERENCE_TOOLS)
        ranker.embed_all()
        yield ranker


@pytest.fixture
def make_ranker(tmp_path, models_dir):
    with ExitStack() as stack:

        def make(tools, home=tmp_path, models=models_dir):
            ranker = stack.enter_context(closing(Ranker(paths(home, models))))
            ranker.set_tools(tools)
            return ranker

        yield make


@pytest.fixture
def embedded(monkeypatch):
    """The names of the tools that the real model is given, in order."""
    seen, embed = [], Embedder.embed_tool

    def watch(self, tool):
        seen.append(tool.name)
        return embed(self, tool)

    monkeypatch.setattr(Embedder, "embed_tool", watch)
    return seen
