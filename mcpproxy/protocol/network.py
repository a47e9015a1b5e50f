"""Reaching a host as the client would have: through its web proxy or past it, and trusting what it trusts."""

from __future__ import annotations

import functools
import ipaddress
import logging
import os
import re
import ssl
import sys
import urllib.request
from collections.abc import Mapping
from contextlib import suppress

import anyio.to_thread
import certifi
import httpx2

# Node's, OpenSSL's, and those of Python's and curl's users. Each adds to the system's trust, and none replaces it.
CA_FILE_VARIABLES = ("NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_DEFAULT_PORTS = {"http": 80, "https": 443}

logger = logging.getLogger(__name__)


class NetworkSettings:
    """The proxy and trust settings of one client's environment, and behind them the system's."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self._env = env

    def transport(self) -> httpx2.AsyncBaseTransport:
        return _RoutingTransport(self)

    def client(self) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(transport=self.transport(), trust_env=False)

    def proxy_for(self, url: httpx2.URL) -> str | None:
        """The web proxy for a URL, or None to go direct. It may block, as the system's settings can need a look-up."""
        host = url.host.lower().rstrip(".")
        if is_loopback(host) or is_bypassed(host, url.port or _DEFAULT_PORTS.get(url.scheme), self._get("no_proxy")):
            return None
        named = self._get(f"{url.scheme}_proxy") or self._get("all_proxy")
        # Node's clients also send https through HTTP_PROXY when that alone is set.
        proxy = named or self._get("http_proxy") or _system_proxy(url.scheme, host)
        if not proxy:
            return None
        # GNOME and Windows write socks:// with no version.
        return re.sub("^socks://", "socks5://", proxy) if "://" in proxy else f"http://{proxy}"

    def trust(self) -> ssl.SSLContext:
        """It blocks the first time, while it reads the certificates."""
        files = tuple(path for name in CA_FILE_VARIABLES if (path := self._env.get(name)))
        return _trust(files, self._env.get("SSL_CERT_DIR", ""))

    def _get(self, name: str) -> str:
        return (self._env.get(name) or self._env.get(name.upper()) or "").strip()


class _RoutingTransport(httpx2.AsyncBaseTransport):
    """Chooses the route for each origin, since a login also visits hosts other than the server's."""

    def __init__(self, network: NetworkSettings) -> None:
        self._network = network
        self._routes: dict[tuple[str, bytes], tuple[httpx2.AsyncHTTPTransport, str | None]] = {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        origin = request.url.scheme, request.url.netloc
        if origin not in self._routes:
            route = await anyio.to_thread.run_sync(self._route, request.url, abandon_on_cancel=True)
            self._routes.setdefault(origin, route)
        transport, proxy = self._routes[origin]
        try:
            return await transport.handle_async_request(request)
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
            raise httpx2.ConnectError(_explain(request.url.host, proxy, error)) from error

    def _route(self, url: httpx2.URL) -> tuple[httpx2.AsyncHTTPTransport, str | None]:
        address = self._network.proxy_for(url)
        secure = url.scheme == "https" or (address or "").startswith("https:")
        trust = self._network.trust() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        # No limit on connections, since each call in flight holds one.
        limits = httpx2.Limits(max_connections=None)
        try:
            proxy = (
                httpx2.Proxy(address, ssl_context=trust if address.startswith("https:") else None) if address else None
            )
            transport = httpx2.AsyncHTTPTransport(verify=trust, proxy=proxy, limits=limits, trust_env=False)
        except (ValueError, ImportError, httpx2.InvalidURL) as error:
            raise httpx2.ConnectError(
                f"The web proxy for {url.host} cannot be used. Set HTTPS_PROXY or HTTP_PROXY to an http://, https:// "
                "or socks5:// address, or add the host to NO_PROXY."
            ) from error
        return transport, proxy.url.netloc.decode() if proxy else None

    async def aclose(self) -> None:
        for transport, _ in self._routes.values():
            await transport.aclose()


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        address = ipaddress.ip_address(host)
        address = getattr(address, "ipv4_mapped", None) or address
        return address.is_loopback or address.is_unspecified
    return host == "localhost" or host.endswith(".localhost")


def is_bypassed(host: str, port: int | None, no_proxy: str) -> bool:
    """Whether NO_PROXY covers a host, in any of the spellings that clients take."""
    for entry in re.split(r"[\s,;]+", no_proxy.lower()):
        if entry == "*" or (entry == "<local>" and "." not in host):
            return True
        name = entry.rpartition("://")[2]
        if with_port := re.fullmatch(r"(\[.*\]|[^:]*):(\d{1,5})", name):
            name = with_port[1] if int(with_port[2]) == port else ""
        name = name.strip("[]").lstrip("*").strip(".")
        try:
            if ipaddress.ip_address(host) in ipaddress.ip_network(name, strict=False):
                return True
        except ValueError:
            if name and (
                host == name or host.endswith(f".{name}") or (name.endswith(".*") and host.startswith(name[:-1]))
            ):
                return True
    return False


def _system_proxy(scheme: str, host: str) -> str | None:
    """The proxy of the Windows registry or of macOS's network settings, unless their own list bypasses the host."""
    for source in ("registry", "macosx_sysconf"):
        if proxies := getattr(urllib.request, f"getproxies_{source}", None):
            proxy: str | None = proxies().get(scheme)
            return None if not proxy or getattr(urllib.request, f"proxy_bypass_{source}")(host) else proxy
    return None


@functools.lru_cache(maxsize=4)
def _trust(files: tuple[str, ...], folders: str) -> ssl.SSLContext:
    context: ssl.SSLContext
    if sys.platform in ("win32", "darwin"):
        import truststore

        context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    else:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_default_certs()
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        # The defaults give way to SSL_CERT_FILE, and a Python built elsewhere may not know where this system's are.
        usual = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem")
        files += tuple(filter(os.path.isfile, usual))[:1]
    # Node brings Mozilla's authorities along, whatever the system has.
    for file in (certifi.where(), *files):
        try:
            context.load_verify_locations(cafile=file)
        except OSError as error:
            logger.warning("The certificates in %s were not read: %s", file, error)
    for folder in filter(None, folders.split(os.pathsep)):
        context.load_verify_locations(capath=folder)
    return context


def _explain(host: str, proxy: str | None, error: BaseException) -> str:
    """Why a connection was not made, and the cure."""
    reason = str(error) or "timed out"
    cause: BaseException | None = error
    while cause and not isinstance(cause, ssl.SSLCertVerificationError):
        cause = cause.__cause__ or cause.__context__
    if cause:
        return (
            f"The certificate of {host} is not trusted ({getattr(cause, 'verify_message', None) or reason}). If a "
            "private authority signed it, add that to the system's trust, or name its PEM file in NODE_EXTRA_CA_CERTS "
            "in the client's entry for mcpproxy."
        )
    if proxy:
        return (
            f"{host} cannot be reached through the web proxy {proxy} ({reason}). Check HTTPS_PROXY, HTTP_PROXY or the "
            "system's proxy, with its user and password, or add the host to NO_PROXY."
        )
    return f"{host} cannot be reached ({reason}). Check the URL and the network."
