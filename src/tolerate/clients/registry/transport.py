"""HTTP, with bounds on time, on size and on where a look-up may go.

Tenants choose image names, and their registries choose redirects and token realms.
"""

import ipaddress
import ssl
import time
import urllib.request
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import unquote, urljoin

import urllib3
from urllib3.exceptions import HTTPError, NameResolutionError, NewConnectionError, ProxyError, SSLError
from urllib3.util import Url, parse_url

from tolerate.results.images import DOCKER_HUB

_DEFAULT_PORTS = {"http": 80, "https": 443}
Origin = tuple[str | None, str | None, int | None]
# Registries must accept manifests of this size, and need not accept larger ones.
LARGEST_REPLY = 4 * 2**20
_MOST_REDIRECTS = 5
_REDIRECTS = (301, 302, 303, 307, 308)


class UnknownError(Exception):
    """Its text reaches reports, so it never quotes a server, a credential helper or a library."""


class NoTlsError(UnknownError):
    """Nothing that speaks TLS answered at that address."""


class SilenceError(UnknownError):
    """The time ran out."""

    def __init__(self, registry: str, seconds: float) -> None:
        super().__init__(f"{registry} did not answer within {seconds:g} s")


def api_root(registry: str) -> Url:
    host = "registry-1.docker.io" if registry == DOCKER_HUB else registry
    try:
        return parse_url(f"https://{host}/v2/")
    except ValueError:
        raise UnknownError(f"{registry} is not a valid registry address") from None


def origin(url: Url) -> Origin:
    return url.scheme, url.host, url.port or _DEFAULT_PORTS.get(url.scheme or "")


def is_loopback(url: Url) -> bool:
    try:
        return ipaddress.ip_address((url.host or "").strip("[]")).is_loopback
    except ValueError:
        return url.host == "localhost"


def onward(source: Url, target: str) -> Url:
    """The address that `source` sends us to, if it is safe to go there."""
    try:
        url = parse_url(urljoin(source.url, target))
    except ValueError:
        url = Url()
    if url.scheme not in _DEFAULT_PORTS or not url.host or url.auth:
        raise UnknownError("its registry points to an invalid address")
    if is_loopback(url) and not is_loopback(source):
        raise UnknownError("its registry points to an address on this machine")
    if url.scheme == "http" and not is_loopback(url):
        raise UnknownError("its registry points to a plain HTTP address")
    return url


def proxy_for(url: Url) -> str | None:
    if is_loopback(url) or urllib.request.proxy_bypass(url.netloc or ""):
        return None
    return urllib.request.getproxies().get("https")


class Reply(NamedTuple):
    status: int
    headers: urllib3.HTTPHeaderDict
    body: bytes


class Transport:
    """The connections to one registry and to where it points. Safe to share between threads."""

    def __init__(self, registry: str, timeout: float, tls: ssl.SSLContext, connections: int) -> None:
        self._registry = registry
        self._timeout = timeout
        self._tls = tls
        self._connections = connections
        self._pools: dict[str | None, urllib3.PoolManager] = {}

    def send(self, url: Url, headers: dict[str, str], form: str | None = None) -> Reply:
        """One request: a GET, or a POST of `form`. A redirect is returned, not followed."""
        deadline = time.monotonic() + self._timeout
        try:
            response = self._pool(proxy_for(url)).urlopen(
                "POST" if form else "GET",
                url.url,
                body=form,
                headers={"User-Agent": "tolerate", **headers},
                timeout=self._timeout,
                retries=False,
                redirect=False,
                preload_content=False,
                decode_content=False,
            )
            with response:
                return Reply(response.status, response.headers, self._read(response, deadline))
        except (HTTPError, OSError, ValueError) as error:
            raise self._explained(error) from None

    def close(self) -> None:
        for pool in list(self._pools.values()):
            pool.clear()

    def _read(self, response: urllib3.BaseHTTPResponse, deadline: float) -> bytes:
        body = bytearray()
        while chunk := response.read1(2**16):
            body += chunk
            if len(body) > LARGEST_REPLY:
                raise UnknownError(f"{self._registry} sent a reply of more than {LARGEST_REPLY // 2**20} MiB")
            if time.monotonic() > deadline:
                raise SilenceError(self._registry, self._timeout)
        return bytes(body)

    def _pool(self, proxy: str | None) -> urllib3.PoolManager:
        if proxy not in self._pools:
            self._pools[proxy] = self._new_pool(proxy)
        return self._pools[proxy]

    def _new_pool(self, proxy: str | None) -> urllib3.PoolManager:
        if not proxy:
            return urllib3.PoolManager(ssl_context=self._tls, maxsize=self._connections)
        url = parse_url(proxy if "://" in proxy else f"http://{proxy}")
        login = urllib3.make_headers(proxy_basic_auth=unquote(url.auth) if url.auth else None)
        return urllib3.ProxyManager(url.url, proxy_headers=login, ssl_context=self._tls, maxsize=self._connections)

    def _explained(self, error: Exception) -> UnknownError:
        registry = self._registry
        match error:
            case ProxyError():
                return UnknownError(f"{registry} cannot be reached through the proxy in HTTPS_PROXY")
            case NameResolutionError():
                return UnknownError(f"{registry} cannot be reached: no such host")
            case SSLError(args=[ssl.SSLCertVerificationError(), *_]):
                return UnknownError(f"the certificate of {registry} is not trusted (see SSL_CERT_FILE)")
            case SSLError():
                return NoTlsError(f"{registry} does not speak HTTPS")
            case NewConnectionError():
                return NoTlsError(f"{registry} cannot be reached")
            case urllib3.exceptions.TimeoutError():
                return SilenceError(registry, self._timeout)
        return NoTlsError(f"the connection to {registry} failed")


def follow(url: Url, send: Callable[[Url], Reply]) -> Reply:
    """Follow redirects. `send` decides for each address which credentials, if any, belong there."""
    for _ in range(_MOST_REDIRECTS + 1):
        reply = send(url)
        if reply.status not in _REDIRECTS:
            return reply
        url = onward(url, reply.headers.get("Location", ""))
    raise UnknownError("its registry redirects too often")
