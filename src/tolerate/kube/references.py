"""Finding the object that a person names."""

from collections.abc import Collection
from difflib import get_close_matches
from fnmatch import fnmatchcase

from tolerate.kube.base import Ref
from tolerate.kube.errors import InputError
from tolerate.kube.kinds import BUILT_IN_KINDS
from tolerate.kube.wording import some

_SHORT_NAMES = {
    "po": "Pod",
    "no": "Node",
    "ds": "DaemonSet",
    "deploy": "Deployment",
    "sts": "StatefulSet",
    "rs": "ReplicaSet",
    "cj": "CronJob",
}
_SPELLINGS = _SHORT_NAMES | {
    f"{word}{group}": kind.__name__
    for kind in BUILT_IN_KINDS
    for word in (kind.__name__.lower(), kind.PLURAL)
    for group in ("", f".{kind.group()}", f".v1.{kind.group()}")
}


def parse_ref(text: str) -> Ref:
    """Read `Kind/namespace/name` or `kind/name`. The second leaves the namespace empty."""
    parts = text.split("/")
    if len(parts) not in (2, 3) or not all(parts):
        raise InputError(f"{text!r} names no object: write Kind/namespace/name, or kind/name with -n.")
    kind = _SPELLINGS.get(parts[0].lower(), parts[0])
    return Ref(kind, parts[1] if len(parts) == 3 else "", parts[-1])


def matches(ref: Ref, pattern: Ref) -> bool:
    """Each part of a pattern may have the shell's `*`, `?` and `[...]`."""
    return all(map(fnmatchcase, ref, pattern))


def resolve_all(pattern: Ref, known: Collection[Ref]) -> list[Ref]:
    if set(str(pattern)).isdisjoint("*?["):
        return [resolve(pattern, known)]
    if found := [ref for ref in known if ref == pattern or matches(ref, pattern)]:
        return found
    raise InputError(f"{pattern} matches no workload.")


def resolve(ref: Ref, known: Collection[Ref]) -> Ref:
    """The known object that `ref` names, or an error that names the nearest."""
    if ref in known:
        return ref
    named = [other for other in known if other.name == ref.name]
    alike = [other for other in named if other.kind.lower() == ref.kind.lower()]
    for other in alike:
        if other.namespace == ref.namespace:
            return other
    if alike:
        elsewhere = some(sorted(other.namespace for other in alike)).replace(" and ", " or ")
        raise InputError(f"{ref.kind}/{ref.name} is not in {ref.namespace}; did you mean {elsewhere}?")
    # A name in the wrong kind is the nearest; then a like name in the right kind; then any.
    for candidates in (named, [other for other in known if other.kind == ref.kind], known):
        # Later entries win, so that a name is offered in the namespace asked for.
        by_name = {other.name: other for other in sorted(candidates, key=lambda o: o.namespace == ref.namespace)}
        if nearest := get_close_matches(ref.name, by_name, 1) or sorted(n for n in by_name if n.startswith(ref.name)):
            raise InputError(f"{ref} was not found; did you mean {by_name[nearest[0]]}?")
    raise InputError(f"{ref} was not found.")
