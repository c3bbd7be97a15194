"""Container image names, and the platforms that an image is built for."""

import re
from typing import NamedTuple

import msgspec

DOCKER_HUB = "docker.io"
_DOCKER_HUB_ALIASES = ("index.docker.io", "registry-1.docker.io")

# The grammar of distribution/reference. Nothing that passes it can change the meaning of a URL.
_LABEL = r"[a-z0-9](?:[a-z0-9-]*[a-z0-9])?"
_REGISTRY = re.compile(rf"(?:{_LABEL}(?:\.{_LABEL})*|\[[0-9a-f:]+\])(?::[0-9]{{1,5}})?")
_SEGMENT = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
DIGEST = r"sha256:[0-9a-f]{64}|sha384:[0-9a-f]{96}|sha512:[0-9a-f]{128}"
_PATH = re.compile(rf"({_SEGMENT}(?:/{_SEGMENT})*)(?::(\w[\w.-]{{0,127}}))?(?:@({DIGEST}))?", re.ASCII)
_LONGEST = 600


class Platforms(msgspec.Struct, frozen=True):
    # Entries such as "linux/amd64", in the words of a node's os and arch labels. None is unknown.
    known: frozenset[str] | None = None
    # Why it is unknown, as a clause: "ghcr.io has no such image".
    reason: str = ""


class Image(NamedTuple):
    registry: str
    repository: str
    # The digest where the name has one, as the runtime then ignores the tag. Otherwise the tag.
    version: str

    @property
    def pinned(self) -> bool:
        return ":" in self.version

    def __str__(self) -> str:
        return f"{self.registry}/{self.repository}{'@' if self.pinned else ':'}{self.version}"


def parse_image(name: str) -> Image | None:
    """Mirrors ParseDockerRef. None if no runtime would accept the name."""
    if len(name) > _LONGEST or not name.isascii():
        return None
    registry, path = _split_registry(name)
    match = _PATH.fullmatch(path)
    if not match or not _REGISTRY.fullmatch(registry):
        return None
    repository, tag, digest = match.groups()
    if registry == DOCKER_HUB and "/" not in repository:
        repository = f"library/{repository}"
    return Image(registry, repository, digest or tag or "latest")


def normalised(name: str) -> str:
    """One spelling for each image: `nginx` is `docker.io/library/nginx:latest`. An invalid name stays as it is."""
    return str(parse_image(name) or name)


def normalised_registry(host: str) -> str:
    host = host.lower()
    return DOCKER_HUB if host in _DOCKER_HUB_ALIASES else host


def _split_registry(name: str) -> tuple[str, str]:
    first, slash, rest = name.partition("/")
    is_host = "." in first or ":" in first or first == "localhost" or first != first.lower()
    if slash and is_host:
        return normalised_registry(first), rest
    return DOCKER_HUB, name
