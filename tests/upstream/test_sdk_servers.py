"""The SDK's own server behind the proxy, on each transport and in each era."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.client import body, until
from tests.support.rig import start

SDK_SERVER = str(Path(__file__).parents[1] / "support" / "sdk_server.py")


@pytest.fixture(scope="module")
def port():
    with subprocess.Popen([sys.executable, SDK_SERVER, "http"], stdout=subprocess.PIPE) as process:
        try:
            yield int(process.stdout.readline())
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("path", "protocol"), [(None, "auto"), ("/mcp", "legacy"), ("/mcp", "modern"), ("/sse", "auto")]
)
def test_calls_questions_progress_cancellation_and_changes_pass(either_rig, port, path, protocol):
    client, key = either_rig.client, f"é {either_rig.client.era} {path} {protocol}"
    entry = (
        {"url": f"http://127.0.0.1:{port}{path}"}
        if path
        else {"command": sys.executable, "args": [SDK_SERVER, "stdio"]}
    )
    either_rig.add("sdk", **entry, protocol=protocol)

    def use(tool):
        return body(client.use(f"sdk__{tool}", {"key": key}))

    assert use("echo")["modern"] == (protocol == "modern" if path else client.era == "modern")
    assert use("ask")["said"] == key
    waiting = start(client, "sdk__wait", {"key": key}, _meta={"progressToken": "mine"})
    (progress,) = until(lambda: client.notifications("notifications/progress"))
    assert progress == {"progressToken": "mine", "progress": 1, "total": 2}
    client.notify("notifications/cancelled", {"requestId": waiting})
    until(lambda: use("echo")["wait"] == "cancelled")
    before = client.apps()["sdk"]["tool_count"]
    use("grow")
    until(lambda: client.apps()["sdk"]["tool_count"] == before + 1)
    assert "modern" in use(key)
