"""One input as UTF-8 text, a chunk at a time, so that a dump of any size is never in memory whole."""

import codecs
import json
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import BinaryIO, NamedTuple

from tolerate.kube.errors import InputError
from tolerate.sources.kinds import DUMP_COMMAND

MAX_FILE = 16 * 2**30
MAX_OBJECT = 16 * 2**20
FILE_TOO_LARGE = f"it is larger than {MAX_FILE // 2**30} GiB"
OBJECT_TOO_LARGE = f"one object is larger than {MAX_OBJECT // 2**20} MiB"
TOO_DEEP = "it nests too deeply to be a Kubernetes object"

_CHUNK = 2**19
_MISTAKES = {
    rb"(?m)^Name: +\S+\s*^\w[\w ]*:": f"This looks like `kubectl describe` output; use `{DUMP_COMMAND}`.",
    rb"(?m)^(NAMESPACE|NAME|LAST SEEN)  +[A-Z]": f"This looks like kubectl's table output; use `{DUMP_COMMAND}`.",
    rb"\A\x1f\x8b": "This is compressed; use `gunzip -c FILE | tolerate ... -f -`.",
    rb"\A\s*```": "This looks like Markdown; remove the ``` lines.",
    # A dump's annotations may hold templates too.
    rb"\A(?!\s*(\{\s*\"|apiVersion: v1\s+items:))(?s:.*?)\{\{-? *[.$a-z/]": (
        "This looks like an unrendered template; use the output of `helm template`."
    ),
}


class Piece(NamedTuple):
    """A document as JSON. A list comes as each of its items, and then the rest of it."""

    json: bytes
    line: int
    # For an item: the fields of its list that came before the items.
    list_head: bytes | None = None


class Stream:
    def __init__(self, file: BinaryIO, name: str) -> None:
        self.name = name
        self._chunks = _as_utf8(file)
        self._size = self._size_at_piece = 0
        self._line = 1
        # Enough to tell what the text is.
        self.start = b""
        self.start = self._next()
        self._chunks = chain([self.start], self._chunks)

    def read(self, _wanted: int = 0) -> bytes:
        """The next chunk; empty at the end."""
        if self._size > MAX_FILE:
            raise self.refusal(FILE_TOO_LARGE, self._line)
        if self._size - self._size_at_piece > MAX_OBJECT:
            raise self.refusal(OBJECT_TOO_LARGE, self._line)
        chunk = self._next()
        self._size += len(chunk)
        return chunk

    def piece(self, text: bytes, line: int, list_head: bytes | None = None) -> Piece:
        if len(text) > MAX_OBJECT:
            raise self.refusal(OBJECT_TOO_LARGE, line)
        self._size_at_piece, self._line = self._size, line
        return Piece(text, line, list_head)

    def refusal(self, problem: str, line: int | None = None) -> InputError:
        """It ends with what the text seems to be, and how to get one that can be read."""
        known = (advice for sign, advice in _MISTAKES.items() if re.search(sign, self.start[:65536]))
        advice = next(known, f"Give manifests, or a whole dump such as that of `{DUMP_COMMAND}`.")
        return InputError(f"{self.name}{f':{line}' if line else ''}: {problem}. {advice}")

    def _next(self) -> bytes:
        try:
            return next(self._chunks, b"")
        except UnicodeError as error:
            raise self.refusal("it is not UTF-8 or UTF-16 text, or is cut short", self._line) from error
        except OSError as error:
            raise InputError(f"{self.name}: {error.strerror}.") from error


def _as_utf8(file: BinaryIO) -> Iterator[bytes]:
    first = file.read(_CHUNK)
    chunks = chain([first], iter(partial(file.read, _CHUNK), b""))
    encoding = json.detect_encoding(first)
    yield from chunks if encoding == "utf-8" else map(str.encode, codecs.iterdecode(chunks, encoding))
