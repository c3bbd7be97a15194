"""Many look-ups at once, each with a deadline, and a cache of their answers."""

import contextlib
import hashlib
import ssl
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated

import msgspec

from tolerate.clients.background import in_background
from tolerate.clients.folders import cache_folder
from tolerate.clients.registry.keychain import Keychain
from tolerate.clients.registry.manifests import read_platforms
from tolerate.clients.registry.repository import Repository
from tolerate.clients.registry.transport import SilenceError, Transport, UnknownError
from tolerate.results.images import Image, Platforms, parse_image

AT_ONCE = 16
# After so many timeouts in a row, a registry's other images are not waited for.
_MOST_SILENCES = 8
_INVALID = Platforms(reason="it is not a valid image name")
# Long enough for a few runs in a row, and short enough that a tag pushed again is soon seen.
TAG_SECONDS = 300
_CacheEntry = Annotated[frozenset[str], msgspec.Meta(min_length=1)]


def inspect_images(images: Iterable[str], timeout: float, profile: str | None = None) -> dict[str, Platforms]:
    """An answer for each name as it was given. `timeout` is the seconds for one image; `profile` is AWS'."""
    parsed = {name: parse_image(name) for name in images}
    distinct = sorted({image for image in parsed.values() if image})
    tls = ssl.create_default_context()
    registries = {host: _Registry(host, timeout, tls, profile) for host in {image.registry for image in distinct}}
    with ThreadPoolExecutor(AT_ONCE) as workers:
        answers = workers.map(lambda image: registries[image.registry].inspect(image), distinct)
        found = dict(zip(distinct, answers, strict=True))
    for registry in registries.values():
        registry.transport.close()
    return {name: found[image] if image else _INVALID for name, image in parsed.items()}


class _Registry:
    def __init__(self, host: str, timeout: float, tls: ssl.SSLContext, profile: str | None) -> None:
        self.transport = Transport(host, timeout, tls, AT_ONCE)
        # A stuck credential helper must leave time to ask anonymously.
        self._keychain = Keychain(host, timeout / 2, profile)
        self._timeout = timeout
        self._silences = 0

    def inspect(self, image: Image) -> Platforms:
        if known := _recall(image):
            return Platforms(known)
        try:
            known = self._read_in_time(image)
        except UnknownError as error:
            self._silences = self._silences + 1 if isinstance(error, SilenceError) else 0
            return Platforms(reason=str(error))
        self._silences = 0
        _remember(image, known)
        return Platforms(known)

    def _read_in_time(self, image: Image) -> frozenset[str]:
        if self._silences >= _MOST_SILENCES:
            raise SilenceError(image.registry, self._timeout)

        def read() -> frozenset[str]:
            return read_platforms(Repository(image, self.transport, self._keychain), image.version)

        try:
            # Socket timeouts bound neither DNS nor headers that trickle in, so the thread may be left behind.
            return in_background(read).result(self._timeout)
        except TimeoutError:
            raise SilenceError(image.registry, self._timeout) from None


def _recall(image: Image) -> frozenset[str] | None:
    """The cache has one small file for each image. One that cannot be used costs only time."""
    path = _cache_file(image)
    try:
        if image.pinned or abs(time.time() - path.stat().st_mtime) < TAG_SECONDS:
            platforms: frozenset[str] = msgspec.json.decode(path.read_bytes(), type=_CacheEntry)
            return platforms
    except (OSError, ValueError, msgspec.DecodeError):
        pass
    return None


def _remember(image: Image, platforms: frozenset[str]) -> None:
    path = _cache_file(image)
    # Half a file is not valid JSON, so a reader that races this write just asks the registry.
    with contextlib.suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.write_bytes(msgspec.json.encode(sorted(platforms)))


def _cache_file(image: Image) -> Path:
    return cache_folder() / "images" / f"{hashlib.sha256(str(image).encode()).hexdigest()}.json"
