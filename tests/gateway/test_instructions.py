"""The model loses no more of a server's instructions than it must."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcpproxy.gateway.instructions import HANDSHAKE_CHARACTERS, READ_THE_REST, for_direct_list, without_mentions


@pytest.mark.parametrize(
    ("text", "hidden", "left"),
    [
        (
            "Amounts are in cents. Use void to undo one. Dates are local.",
            "void",
            "Amounts are in cents. Dates are local.",
        ),
        (
            "Avoid big pages.\nRun git_diff_staged first.",
            "void git_diff",
            "Avoid big pages.\nRun git_diff_staged first.",
        ),
        ("1. Call `a.b`, e.g. with no inputs.\n2. Wait.\nOr mcp__app__a.b!", "a.b", "2. Wait."),
        ("金额以分为单位。用void撤销。", "void", "金额以分为单位。"),
    ],
)
def test_only_the_sentences_that_name_a_hidden_tool_go(text, hidden, left):
    assert without_mentions(text, hidden.split()) == left


def test_short_instructions_leave_their_room_to_long_ones():
    long = "Dates are local. " * 100 + "Amounts are in cents."
    assert (
        for_direct_list({"a": "Hello.", "ledger": long, "z": "Bye."}, True) == f"a: Hello.\n\nledger: {long}\n\nz: Bye."
    )


@given(st.lists(st.integers(1, 3000), max_size=12), st.booleans())
def test_a_direct_lists_handshake_fits_and_says_when_it_is_cut(sizes, can_list):
    by_app = {f"app{number}": "x" * size for number, size in enumerate(sizes)}
    text = for_direct_list(by_app, can_list)
    assert len(text) <= HANDSHAKE_CHARACTERS and all(f"{app}: x" in text for app in by_app)
    assert (READ_THE_REST in text) == (can_list and not all(f"{app}: {said}" in text for app, said in by_app.items()))
