"""Secrets and logins of shared servers."""

from tests.support.client import body, until
from tests.support.helpers import files_holding, is_listening, visit
from tests.support.rig import alive, failure
from tests.support.windows import STATEFUL_SERVER, TOOLS

FIRST, SECOND = "first-secret-value-1", "second-secret-value-2"


def test_a_secret_is_masked_and_a_new_one_replaces_the_one_copy(home, ring, run):
    run("secret", "set", "token", input=FIRST)
    settings = {"shared": True, "env": {"TOKEN": "${keyring:token}"}}
    home.mock("vault", TOOLS, script=STATEFUL_SERVER, settings=settings)
    one, two = home.serve(), home.serve()
    before = [body(window.use("vault__where")) for window in (one, two)]
    assert [(seen["pid"], seen["env"]["TOKEN"]) for seen in before] == [(before[0]["pid"], "[secret token]")] * 2
    run("secret", "set", "token", input=SECOND)
    after = body(one.use("vault__where"))["pid"]
    assert not alive(before[0]["pid"]) and body(two.use("vault__where"))["pid"] == after


def test_a_login_from_a_window_serves_the_hub_whose_token_stays_masked(home, ring, issuer):
    home.add("work", url=issuer.url, shared=True)
    window = home.serve()
    link = failure(window.use("work__whoami"), "needs_authorization", "no")["url"]
    assert "Logged in to work" in visit(link).text
    until(lambda: not is_listening(link))
    until(lambda: window.found("work__whoami"))
    assert window.use("work__whoami")["content"][0]["text"] == "You sent '[secret work/access_token]'"
    assert "url" in failure(window.use("work__admin"), "needs_authorization", "no")
    assert not files_holding(home.folder, issuer.issued[-1])
