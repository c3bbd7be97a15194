"""Reading manifests and blobs from one repository."""

import hashlib

from urllib3.util import Url

from tolerate.clients.registry.challenges import answers
from tolerate.clients.registry.keychain import Keychain
from tolerate.clients.registry.transport import (
    NoTlsError,
    Origin,
    Reply,
    Transport,
    UnknownError,
    api_root,
    follow,
    is_loopback,
    origin,
)
from tolerate.results.images import Image

_ACCEPT = (
    "application/vnd.oci.image.index.v1+json, application/vnd.docker.distribution.manifest.list.v2+json, "
    "application/vnd.oci.image.manifest.v1+json, application/vnd.docker.distribution.manifest.v2+json, */*"
)
_REFUSALS = (401, 403)


class Repository:
    def __init__(self, image: Image, transport: Transport, keychain: Keychain) -> None:
        self._registry = image.registry
        self._name = image.repository
        self._transport = transport
        self._keychain = keychain
        self._root = _root(image.registry, transport)
        self._authorizations: dict[Origin, str] = {}

    def manifest(self, version: str) -> bytes:
        return self._get("manifests", version)

    def blob(self, digest: str) -> bytes:
        return self._get("blobs", digest)

    def _get(self, kind: str, version: str) -> bytes:
        reply = follow(self._root._replace(path=f"/v2/{self._name}/{kind}/{version}"), self._send)
        if reply.status != 200:
            raise UnknownError(self._explained(reply.status))
        algorithm, _, checksum = version.partition(":")
        if checksum and hashlib.new(algorithm, reply.body).hexdigest() != checksum:
            raise UnknownError(f"{self._registry} sent content that does not match its digest")
        return reply.body

    def _send(self, url: Url) -> Reply:
        reply = self._send_once(url)
        if reply.status != 401:
            return reply
        # A host that we were redirected to may ask too, but gets an anonymous token at most.
        logins = self._keychain if origin(url) == origin(self._root) else ()
        for authorization in answers(self._transport, url, reply, self._name, logins):
            self._authorizations[origin(url)] = authorization
            reply = self._send_once(url)
            if reply.status not in _REFUSALS:
                break
        return reply

    def _send_once(self, url: Url) -> Reply:
        headers = {"Accept": _ACCEPT}
        if authorization := self._authorizations.get(origin(url)):
            headers["Authorization"] = authorization
        return self._transport.send(url, headers)

    def _explained(self, status: int) -> str:
        if status in _REFUSALS:
            return f"{self._registry} refused access: {self._keychain.shortfall}"
        if status == 404:
            return f"{self._registry} has no such image"
        if status == 429:
            return f"{self._registry} is rate-limiting requests"
        return f"{self._registry} answered HTTP {status}"


def _root(registry: str, transport: Transport) -> Url:
    """As with Docker, only a registry on loopback may do without TLS."""
    root = api_root(registry)
    if is_loopback(root):
        try:
            transport.send(root, {})
        except NoTlsError:
            return root._replace(scheme="http")
    return root
