"""Many look-ups at once, each with a deadline."""

import ssl
import threading
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor

from tolerate.clients.registry import cache
from tolerate.clients.registry.errors import SilenceError, UnknownError
from tolerate.clients.registry.keychain import Keychain
from tolerate.clients.registry.manifests import read_platforms
from tolerate.clients.registry.repository import Repository
from tolerate.clients.registry.transport import Transport
from tolerate.results.images import Image, Platforms, parse_image

AT_ONCE = 16
# After so many timeouts in a row, a registry's other images are not waited for.
_MOST_SILENCES = 8
_INVALID = Platforms(reason="it is not a valid image name")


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
        if known := cache.recall(image):
            return Platforms(known)
        try:
            known = self._read_in_time(image)
        except UnknownError as error:
            self._silences = self._silences + 1 if isinstance(error, SilenceError) else 0
            return Platforms(reason=str(error))
        self._silences = 0
        cache.remember(image, known)
        return Platforms(known)

    def _read_in_time(self, image: Image) -> frozenset[str]:
        if self._silences >= _MOST_SILENCES:
            raise SilenceError(image.registry, self._timeout)
        outcome: Future[frozenset[str]] = Future()

        def read() -> None:
            try:
                outcome.set_result(read_platforms(Repository(image, self.transport, self._keychain), image.version))
            except Exception as error:
                outcome.set_exception(error)

        # Socket timeouts bound neither DNS nor headers that trickle in, so this thread may be left behind.
        threading.Thread(target=read, daemon=True).start()
        try:
            return outcome.result(self._timeout)
        except TimeoutError:
            raise SilenceError(image.registry, self._timeout) from None
