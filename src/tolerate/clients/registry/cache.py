"""Platforms already read, one small file for each image. A cache that cannot be used costs only time."""

import contextlib
import hashlib
import time
from pathlib import Path
from typing import Annotated

import msgspec

from tolerate.clients.folders import cache_folder
from tolerate.results.images import Image

# Long enough for a few runs in a row, and short enough that a tag pushed again is soon seen.
TAG_SECONDS = 300

_Entry = Annotated[frozenset[str], msgspec.Meta(min_length=1)]


def recall(image: Image) -> frozenset[str] | None:
    path = _path(image)
    try:
        if image.pinned or abs(time.time() - path.stat().st_mtime) < TAG_SECONDS:
            platforms: frozenset[str] = msgspec.json.decode(path.read_bytes(), type=_Entry)
            return platforms
    except (OSError, ValueError, msgspec.DecodeError):
        pass
    return None


def remember(image: Image, platforms: frozenset[str]) -> None:
    path = _path(image)
    # Half a file is not valid JSON, so a reader that races this write just asks the registry.
    with contextlib.suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.write_bytes(msgspec.json.encode(sorted(platforms)))


def _path(image: Image) -> Path:
    return cache_folder() / "images" / f"{hashlib.sha256(str(image).encode()).hexdigest()}.json"
