"""The life of a local page, and the page for secrets."""

import sys

import pytest

from mcpproxy.pages.browser import open_browser
from mcpproxy.pages.open_pages import PageReply, Pages
from mcpproxy.pages.secret import SecretPage
from mcpproxy.stores.secrets import Secrets
from tests.support.helpers import is_listening, visit


@pytest.fixture
def pages():
    pages = Pages()
    yield pages
    pages.close()


def test_a_page_releases_its_port_when_it_expires_or_the_proxy_ends(pages):
    short, long = (owner.open("key", lambda request: PageReply("hello")) for owner in (Pages(lifetime=0.05), pages))
    assert short.wait(30) and not is_listening(short.url)
    assert long.url.startswith("http://127.0.0.1:") and visit(long.url).text == "hello"
    pages.close()
    assert long.wait(30) and not is_listening(long.url)


def test_the_secret_page_fills_gaps_and_replaces_nothing(home, ring, pages):
    url = pages.open("key", SecretPage("app", ["one", "two"], Secrets(home.paths))).url
    assert visit(url + "?one=a&two=b").status_code == 200
    assert "two is empty" in visit(url, {"one": "first value", "two": " "}).text
    ring.behave("locked")
    locked = visit(url, {"one": "first value", "two": "b"}).text
    assert "keyring is locked" in locked and "first value" not in locked
    assert ring.entries() == {}

    ring.behave("open")
    ring.set("two", "from the terminal")
    assert "already had two" in visit(url, {"one": " first value\n", "two": "b", "three": "c"}).text
    assert ring.entries() == {"mcpproxy-py:one": "first value", "mcpproxy-py:two": "from the terminal"}


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a browser")
def test_no_text_browser_is_started(home, desktop, monkeypatch):
    desktop.program.rename(home.root / "lynx")
    for name, value in {"PATH": str(home.root), "TERM": "xterm", "BROWSER": "no-such-browser"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    monkeypatch.setattr("mcpproxy.pages.browser.LAUNCH_SECONDS", 30)
    assert not open_browser("http://127.0.0.1/")
    assert not desktop.links
