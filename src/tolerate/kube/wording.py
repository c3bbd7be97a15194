"""Small phrases that messages share."""

from collections.abc import Collection
from itertools import islice


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: Collection[object], most: int = 3) -> str:
    """`a, b, c and 7 more`, so that a message stays short on a cluster of any size."""
    shown = [str(name) for name in islice(names, most + 1 if len(names) == most + 1 else most)]
    if len(names) > len(shown):
        shown.append(f"{len(names) - len(shown):,} more")
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def when(seconds: int) -> str:
    return f"after {seconds} s" if seconds else "at once"
