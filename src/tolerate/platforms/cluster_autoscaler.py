"""Which node groups the cluster autoscaler grows, how far and for which pods, by its flags."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from tolerate.kube.pods import PodSpec

_FLAG = re.compile(
    r"--nodes[= ][0-9]{1,9}:[0-9]{1,9}:[\w./:-]+"
    r"|--(?:max-nodes-total|expendable-pods-priority-cutoff)[= ]-?[0-9]{1,10}"
)
_DEFAULT_CUTOFF = -10


class Scaling(NamedTuple):
    # The cloud's names of the only groups that it grows. Empty where it discovers them.
    groups: tuple[str, ...]
    most_nodes: int | None
    # It adds no node for a pod of lower priority.
    cutoff: int

    def grows(self, group: str) -> bool:
        return not self.groups or any(group in name for name in self.groups)


def scaling_flags(arguments: Iterable[str]) -> list[str]:
    return _FLAG.findall(" ".join(arguments))


def scaling_of(spec: PodSpec) -> Scaling:
    words = [word for each in spec.containers for word in each.command + each.args]
    flags = [re.split("[= ]", flag[2:], maxsplit=1) for flag in scaling_flags(words)]
    numbers = {name: int(value) for name, value in flags if name != "nodes"}
    discovers = any("--node-group-auto-discovery" in word for word in words)
    return Scaling(
        tuple(value for name, value in flags if name == "nodes" and not discovers),
        numbers.get("max-nodes-total") or None,
        numbers.get("expendable-pods-priority-cutoff", _DEFAULT_CUTOFF),
    )
