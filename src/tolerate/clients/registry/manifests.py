"""The platforms that an index or a single manifest states."""

from typing import Annotated

import msgspec

from tolerate.clients.registry.repository import Repository
from tolerate.clients.registry.transport import UnknownError
from tolerate.results.images import DIGEST

# These reach reports, so they are held to what a platform can be called.
_Word = Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z0-9_-]{0,32}\Z")]
# The spellings that containerd takes for Go's.
_ARCHITECTURES = {
    "x86_64": "amd64",
    "x86-64": "amd64",
    "aarch64": "arm64",
    "i386": "386",
    "armhf": "arm",
    "armel": "arm",
}
_MOST_MANIFESTS = 10


class _Platform(msgspec.Struct):
    os: _Word = ""
    architecture: _Word = ""

    @property
    def stated(self) -> bool:
        return bool(self.os and self.architecture)

    def __str__(self) -> str:
        architecture = self.architecture.lower()
        return f"{self.os.lower()}/{_ARCHITECTURES.get(architecture, architecture)}"


class _Descriptor(msgspec.Struct):
    digest: Annotated[str, msgspec.Meta(pattern=rf"\A(?:{DIGEST})\Z")]
    platform: _Platform | None = None


class _Manifest(msgspec.Struct):
    manifests: list[_Descriptor] | None = None
    config: _Descriptor | None = None


def read_platforms(repository: Repository, version: str) -> frozenset[str]:
    try:
        platforms = _walk(repository, version)
    except (msgspec.DecodeError, ValueError, RecursionError):
        raise UnknownError("its registry sent something that is not an image manifest") from None
    # Attestations are listed as unknown/unknown.
    names = frozenset(str(platform) for platform in platforms if platform.architecture != "unknown")
    # With a part missing, the rest would pass for the whole.
    if not names or not all(platform.stated for platform in platforms):
        raise UnknownError("its manifest states no platform")
    return names


def _walk(repository: Repository, version: str) -> list[_Platform]:
    platforms: list[_Platform] = []
    unread = [version]
    for _ in range(_MOST_MANIFESTS):
        manifest = msgspec.json.decode(repository.manifest(unread.pop()), type=_Manifest)
        if manifest.config:
            platforms.append(msgspec.json.decode(repository.blob(manifest.config.digest), type=_Platform))
        elif manifest.manifests is None:
            raise ValueError("neither an index nor a manifest")
        for entry in manifest.manifests or ():
            if entry.platform and entry.platform.stated:
                platforms.append(entry.platform)
            else:
                unread.append(entry.digest)
        if not unread:
            return platforms
    raise UnknownError("its index has too many entries that state no platform")
