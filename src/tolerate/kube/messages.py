"""What may be shown or saved of a message from a cluster. Any part that is not recognised may be a secret."""

import re
import string
import tomllib
from collections.abc import Iterable
from functools import cache, lru_cache
from importlib.resources import files
from itertools import chain, islice

REMOVED = "(removed)"

_MOST_PHRASES = 60
_PUNCTUATION = re.compile(r"[ :;,.()\[\]-]{0,4}")
# Unlike `str.lower`, it keeps every character in its place.
_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


@lru_cache(maxsize=4096)
def understood(text: str) -> str:
    """Its known phrases in their order, with `(removed)` for the rest. A second call changes nothing."""
    text = " ".join(text.split())
    parts: list[str] = []
    end = 0
    for found in islice(_phrases().finditer(text.translate(_LOWER)), _MOST_PHRASES):
        if found.lastgroup == "signs":
            continue
        parts += (_between(text[end : found.start()]), text[found.start() : found.end()])
        end = found.end()
        if found.lastgroup == "quoting":
            break
    return "".join([*parts, _between(text[end:])]).strip()


def with_signs(shown: str, signs: Iterable[str]) -> str:
    """An understood message, with words from its removed part that analyses search for and `understood` passes over."""
    before, removed, after = shown.rpartition(REMOVED)
    listed = ", ".join(signs)
    return f"{before}{removed}{{{listed}}}{after}" if removed and listed else shown


def without_quoted_part(text: str) -> str:
    """For a message that is safe but for any refusal by the API server that it passes on."""
    for found in _phrases().finditer(text.translate(_LOWER)):
        if found.lastgroup == "quoting":
            return (text[: found.end()] + _between(text[found.end() :])).strip()
    return text


def _between(text: str) -> str:
    if _PUNCTUATION.fullmatch(text):
        return text
    return f"{text[0] if text[:2] in (': ', ', ', '. ', '; ') else ''} {REMOVED} "


@cache
def _phrases() -> re.Pattern[str]:
    """Compiled on first use, which most commands never reach."""
    data = tomllib.loads((files(__package__) / "phrases.toml").read_text("utf-8"))
    known, quoting = (_either(each, data["slots"]) for each in (chain(*data["known"].values()), data["quoting"]))
    signs = rf"{re.escape(REMOVED)}\{{[^{{}}]{{0,5000}}\}}"
    phrase = rf"(?<![\w./=-])(?:{known}|(?P<quoting>{quoting}))(?![\w=-])"
    return re.compile(f"(?P<signs>{signs})|{phrase}", re.ASCII)


def _either(phrases: Iterable[str], slots: dict[str, str]) -> str:
    # The first that matches wins, and a short phrase may be the start of a longer one.
    return _filled("|".join(sorted(phrases, key=len, reverse=True)).lower(), slots)


def _filled(text: str, slots: dict[str, str]) -> str:
    return re.sub("<([a-z]+)>", lambda slot: _filled(slots[slot[1]], slots), text)
