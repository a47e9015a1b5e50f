"""Web proxies and private authorities, with hosts of the tests' own."""

import datetime
import ipaddress
import ssl
import urllib.request

import anyio
import httpx2
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from mcpproxy.protocol.network import NetworkSettings
from tests.support.http_mock import HttpMock
from tests.support.rig import works
from tests.support.systems import not_under_wine

PROXY = "http://proxy.invalid:3128"


@pytest.mark.parametrize(
    ("url", "env", "proxy"),
    [
        ("https://api.invalid/", {"HTTPS_PROXY": PROXY}, PROXY),
        ("https://api.invalid/", {"http_proxy": "proxy.invalid:3128"}, PROXY),
        ("https://api.invalid/", {"ALL_PROXY": "socks://proxy.invalid:1080/"}, "socks5://proxy.invalid:1080/"),
        ("http://api.invalid/", {"HTTPS_PROXY": PROXY}, None),
        *(
            (f"http://{host}/", {"ALL_PROXY": PROXY}, None)
            for host in ("127.0.0.2", "[::1]", "LOCALHOST.", "a.localhost")
        ),
        *(
            ("https://api.corp.invalid/", {"ALL_PROXY": PROXY, "NO_PROXY": entry}, None)
            for entry in ("*", "a, corp.invalid", "a .corp.invalid", "*.corp.invalid", "API.corp.invalid:443")
        ),
        *(
            ("https://api.corp.invalid/", {"ALL_PROXY": PROXY, "NO_PROXY": entry}, PROXY)
            for entry in ("orp.invalid", "corp.invalid:80", "192.0.2.0/24", ",")
        ),
        *(
            ("http://192.0.2.7/", {"ALL_PROXY": PROXY, "no_proxy": entry}, None)
            for entry in ("192.0.2.0/24", "192.0.*")
        ),
    ],
)
def test_which_way_a_url_goes(url, env, proxy):
    assert NetworkSettings(env).proxy_for(httpx2.URL(url)) == proxy


def test_the_systems_proxy_is_used_with_its_own_bypass_list(monkeypatch):
    monkeypatch.setattr(urllib.request, "getproxies_registry", lambda: {"https": PROXY}, raising=False)
    monkeypatch.setattr(urllib.request, "proxy_bypass_registry", lambda host: host == "near.invalid", raising=False)
    ways = [NetworkSettings({}).proxy_for(httpx2.URL(f"https://{host}.invalid")) for host in ("far", "near")]
    assert ways == [PROXY, None]


@pytest.fixture
def hosts():
    made = []
    yield lambda **options: made.append(HttpMock(**options)) or made[-1]
    for host in made:
        host.stop()


def test_loopback_is_direct_and_other_hosts_go_through_the_web_proxy(home, hosts):
    near, web_proxy = hosts(), hosts()
    home.env = {name: value for name, value in home.env.items() if not name.lower().endswith("_proxy")}
    home.env["HTTP_PROXY"] = web_proxy.url("")
    home.add("near", url=near.url("/mcp"), headers={"Authorization": "Bearer near"})
    home.add("far", url="http://far.invalid/mcp")
    client = home.serve()
    assert works(client, "near") and works(client, "far")
    assert {request["headers"]["Host"] for request in web_proxy.requests} == {"far.invalid"}


def write_certificate(folder):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    pem = serialization.Encoding.PEM
    (folder / "ca.pem").write_bytes(builder.add_extension(loopback, False).sign(key, hashes.SHA256()).public_bytes(pem))
    (folder / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return folder / "ca.pem", folder / "key.pem"


@not_under_wine("cannot check a certificate against a store of the caller's own")
def test_a_private_authority_is_trusted_as_node_would_and_else_the_error_names_the_cure(tmp_path, hosts):
    certificate, key = write_certificate(tmp_path)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    url = hosts(tls=context).url("/mcp")

    async def status(env):
        async with NetworkSettings(env).client() as client:
            return (await client.get(url)).status_code

    with pytest.raises(httpx2.ConnectError, match=r"not trusted.*NODE_EXTRA_CA_CERTS"):
        anyio.run(status, {})
    assert anyio.run(status, {"NODE_EXTRA_CA_CERTS": str(certificate), "SSL_CERT_FILE": str(tmp_path / "gone")}) == 405
