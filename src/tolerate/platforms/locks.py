"""Taints that come and go with batch jobs, and the short names that the command line has for them."""

from collections.abc import Iterable
from difflib import get_close_matches

from tolerate.kube.base import Ref
from tolerate.kube.errors import InputError
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.taints import Taint, read_taint
from tolerate.kube.workloads import Workload
from tolerate.platforms.catalogue import PLATFORMS, Lock, components_of

LOCKS = {lock.taint: lock for platform in PLATFORMS for lock in platform.locks}
_PLATFORMS = {lock.taint: platform for platform in PLATFORMS for lock in platform.locks}


def platform_of(lock: Lock) -> str:
    return _PLATFORMS[lock.taint].name


def lockable_nodes(snapshot: Snapshot, taint: Taint) -> set[str]:
    """The nodes that a job can lock. An idle one carries no taint, so labels are the only sign."""
    if taint not in LOCKS:
        return set()
    label = LOCKS[taint].node_label
    hosts = {pod.spec.node_name for pod in snapshot.pods if label in pod.metadata.labels and pod.active}
    return {node.name for node in snapshot.nodes if label in node.labels or node.name in hosts}


def required_refs(taints: Iterable[Taint]) -> tuple[Ref, ...]:
    return tuple(ref for taint in taints if taint in LOCKS for ref in LOCKS[taint].required)


def is_required(workload: Workload, taints: Iterable[Taint]) -> bool:
    """The platform that sets one of these locks names the workload, or it is a component of that platform."""
    return any(
        workload.ref in LOCKS[taint].required
        or any(each in _PLATFORMS[taint].components for each in components_of(workload))
        for taint in taints
        if taint in LOCKS
    )


def argument(taint: Taint) -> str:
    """The shortest spelling that the command line takes."""
    return LOCKS[taint].alias if taint in LOCKS else str(taint)


def parse_taint(text: str) -> Taint:
    """Read `key[=value]:Effect` as `kubectl taint` does, or a lock's short name."""
    key = text.partition(":")[0].partition("=")[0]
    for taint, lock in LOCKS.items():
        if text == lock.alias:
            return taint
        if ":" not in text and (key == taint.key or get_close_matches(text.lower(), [lock.alias], cutoff=0.7)):
            raise InputError(f"{text!r} is not a taint: did you mean {lock.alias}?")
    found = read_taint(text, [lock.alias for lock in LOCKS.values()])
    for taint, lock in LOCKS.items():
        if _misspells(key, taint.key):
            raise InputError(f"{text!r} is not a taint: did you mean {lock.alias}, which is {taint}?")
    return found


def _misspells(key: str, right: str) -> bool:
    # Domain and name are judged apart, since other keys under the same domain are no slip.
    parts = zip(key.lower().partition("/")[::2], right.partition("/")[::2], (0.9, 0.74), strict=True)
    return key != right and all(get_close_matches(part, [known], cutoff=cutoff) for part, known, cutoff in parts)
