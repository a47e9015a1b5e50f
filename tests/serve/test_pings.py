import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcpproxy.serve.pings import PING_BYTES, PingFilter
from tests.support.client import RpcError

PING = b'{"jsonrpc":"2.0","id":7,"method":"ping"}'
OTHERS = [
    b"",
    b'not "ping" at all',
    b'{"jsonrpc":"2.0","method":"ping"}',
    b'{"jsonrpc":"2.0","id":true,"method":"ping"}',
    b'{"jsonrpc":"2.0","id":1,"method":"ping","params":[1]}',
    b'{"jsonrpc":"2.0","id":1,"method":"ping","params":{"refused":1}}',
    b'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"ping"}}',
    b"x" * PING_BYTES + PING,
]


@given(st.lists(st.sampled_from([PING, PING + b"\r", *OTHERS])), st.sampled_from(OTHERS), st.data())
def test_pings_are_answered_and_all_else_is_passed_on_however_the_bytes_arrive(lines, unended, data):
    stream, posted = b"".join(line + b"\n" for line in lines) + unended, []
    cuts = sorted({0, len(stream), *data.draw(st.lists(st.integers(0, len(stream))))})
    without_pings = PingFilter(lambda params: None if params else {}, posted.append)
    passed = b"".join(map(without_pings, [*(stream[start:end] for start, end in pairwise(cuts)), b""]))
    assert passed == b"".join(line + b"\n" for line in lines if line in OTHERS) + unended
    answer = {"jsonrpc": "2.0", "id": 7, "result": {}}
    assert [json.loads(line) for line in posted] == [answer for line in lines if line not in OTHERS]


def test_a_ping_overtakes_what_came_before_it_but_is_held_to_the_era(home):
    client = home.serve()
    client.write(b'{"jsonrpc":"2.0","id":"list","method":"tools/list"}\n' + PING + b"\n")
    assert client.wait("list")["tools"]
    assert [message["id"] for message in client.messages if "id" in message][-2:] == [7, "list"]
    client.era = "modern"
    with pytest.raises(RpcError, match="began with initialize"):
        client.request("ping")
