import pytest


@pytest.mark.parametrize("words", [["find", "--limit", "0"], [""]])
def test_a_malformed_search_is_wrong_usage(home, words):
    home.run("search", *words, status=2)
