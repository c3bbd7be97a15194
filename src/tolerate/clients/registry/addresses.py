"""Where a look-up may go. Tenants choose image names, and their registries choose redirects and token realms."""

import ipaddress
import urllib.request
from urllib.parse import urljoin

from urllib3.util import Url, parse_url

from tolerate.clients.registry.errors import UnknownError
from tolerate.results.images import DOCKER_HUB

_DEFAULT_PORTS = {"http": 80, "https": 443}

Origin = tuple[str | None, str | None, int | None]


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
