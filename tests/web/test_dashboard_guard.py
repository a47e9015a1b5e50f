"""Who may reach the dashboard, and that looking at it changes nothing."""

import re
from urllib.parse import urlsplit

import pytest

from mcpproxy.web import routing
from tests.support.dashboard import SCREENS, running_ui
from tests.support.helpers import files_holding, is_listening, visit
from tests.support.home import Home
from tests.support.person import TOKEN

ACTIONS = [path for screen in routing.SCREENS for path in screen.ROUTES.actions]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    home = Home(tmp_path_factory.mktemp("guard"))
    home.mock("app", settings={"env": {"API_TOKEN": TOKEN}})
    with running_ui(home, "--no-browser") as link:
        yield home, link
    assert not is_listening(link) and not files_holding(home.root, urlsplit(link).path.strip("/"))


def test_nothing_is_served_without_the_secret(served):
    _, link = served
    origin = link.rsplit("/", 2)[0]
    for path in (
        "/",
        "/servers",
        "/pulse",
        "/dashboard.js",
        "/é/",
        link[len(origin) : -2],
        link[len(origin) : -1] + "x/",
    ):
        reply = visit(origin + path)
        assert reply.status_code == 403 and urlsplit(link).path not in reply.text


def test_another_host_or_origin_is_refused_and_changes_nothing(served):
    home, link = served
    before, port = home.paths.config.read_bytes(), urlsplit(link).port
    for headers in ({"Host": f"example.test:{port}"}, {"Host": "127.0.0.1"}, {"Origin": "http://example.test"}):
        assert visit(link, **headers).status_code == 403
    for origin in (None, "null", "http://example.test", f"http://127.0.0.1:{port + 1}"):
        assert visit(f"{link}servers/enable", {"name": "app"}, Origin=origin).status_code == 403
    assert visit(f"{link}servers/enable", {"name": "app", "pad": "x" * 2**21}).status_code == 413
    assert home.paths.config.read_bytes() == before
    assert visit(f"{link}servers/enable", {"name": "app", "on": "1"}).json()["message"] == "app is enabled."


def test_get_changes_nothing_starts_nothing_and_shows_no_secret(served):
    home, link = served

    def files():
        return {path: path.read_bytes() for path in home.root.rglob("*") if path.is_file()}

    before = files()
    for path in ACTIONS:
        assert visit(f"{link}{path}?name=app").status_code == 405
    for path in (*SCREENS, "servers/add", "servers/registry", "servers/edit?name=app", "output?name=app"):
        reply = visit(link + path)
        assert reply.status_code == 200 and TOKEN not in reply.text, path
        assert not re.search(r"""(src|href)="(?!/|#)""", reply.text)
        policy = reply.headers["Content-Security-Policy"]
        assert policy.startswith("default-src 'none'") and "unsafe" not in policy and "frame-ancestors 'none'" in policy
    assert files() == before


def test_bad_input_gets_an_answer_in_words(served):
    _, link = served
    odd = dict.fromkeys(("name", "tool", "app", "id", "profile", "client", "owner", "kind", "page", "seen"), "é\0<")
    for path in sorted(set(ACTIONS) - {"registry/fetch", "activity/record"}):
        reply = visit(link + path, odd)
        assert reply.status_code in (200, 409) and reply.json(), path
    for path in (*SCREENS, "tool", "servers/edit", "output", "servers/registry/entry"):
        assert visit(f"{link}{path}?page=-9e9&profile=%00&name=%ED%A0%80&period=x").status_code in (200, 409), path
    assert visit(f"{link}tools?q=%ff").status_code == 400 and "no such page" in visit(f"{link}nothing").text


def test_the_browser_is_given_a_link_that_works_once(home, desktop):
    with running_ui(home) as link:
        given = desktop.link()
        assert urlsplit(link).path.strip("/") not in given
        assert str(visit(given).url) == link and visit(given).status_code == 403
