"""Which node groups the cluster autoscaler grows, how far and for which pods, by its flags."""

import re
from typing import NamedTuple

from tolerate.kube.base import Quantity
from tolerate.kube.pods import Container, PodSpec
from tolerate.platforms.pools import Size

_DISCOVERY = "--node-group-auto-discovery"
_FLAG = re.compile(
    r"--nodes[= ][0-9]{1,9}:[0-9]{1,9}:[\w./-]+|--(?:cores|memory)-total[= ][0-9]{1,9}:[0-9]{1,9}"
    r"|--(?:max-nodes-total|expendable-pods-priority-cutoff)[= ]-?[0-9]{1,10}"
)
_DEFAULT_CUTOFF = -10


class Scaling(NamedTuple):
    """Of one node group."""

    # The group's own maximum holds as well.
    max_size: Size | None
    # Of the whole cluster.
    most_nodes: int | None
    limits: dict[str, Quantity]
    # It adds no node for a pod of lower priority.
    cutoff: int


def scaling_flags(container: Container) -> list[str]:
    text = " ".join(container.command + container.args)
    return _FLAG.findall(text) if "cluster-autoscaler" in container.image or _DISCOVERY in text else []


def scaling_of(spec: PodSpec, group: str) -> Scaling | None:
    """None if it names other groups, and discovers none."""
    flags = [re.split("[= :]", flag[2:]) for each in spec.containers for flag in scaling_flags(each)]
    listed = {words[3]: int(words[2]) for words in flags if words[0] == "nodes"}
    numbers = {words[0]: int(words[-1]) for words in flags if words[0] != "nodes"}
    # As EKS and eksctl name a group's Auto Scaling group.
    pattern = rf"(eks-|eksctl-.*-nodegroup-)?{re.escape(group)}(-NodeGroup-\w+|-[0-9a-f]{{8}}[0-9a-f-]+)?"
    most = next((number for name, number in listed.items() if re.fullmatch(pattern, name)), None)
    discovers = any(_DISCOVERY in word for each in spec.containers for word in each.command + each.args)
    if listed and most is None and not discovers:
        return None
    totals = (("cpu", "cores-total", ""), ("memory", "memory-total", "Gi"))
    return Scaling(
        None if most is None else Size(most, "the autoscaler's --nodes"),
        numbers.get("max-nodes-total") or None,
        {resource: f"{numbers[flag]}{unit}" for resource, flag, unit in totals if flag in numbers},
        numbers.get("expendable-pods-priority-cutoff", _DEFAULT_CUTOFF),
    )
