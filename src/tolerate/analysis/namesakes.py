"""Start-up taints, drivers and devices are named after their agents, and often nothing else ties the two."""

import re

from tolerate.analysis.tolerations import is_start_up
from tolerate.model.taints import Taint
from tolerate.model.workloads import Workload

# The words that do not tell one agent from another.
_COMMON = {
    "agent", "amazonaws", "autoscaler", "aws", "cluster", "cni", "com", "csi", "dev", "example", "ignore",
    "initializing", "k8s", "kube", "kubernetes", "net", "node", "nodes", "not", "notready", "org", "readiness",
    "ready", "start", "startup", "system", "taint", "uninitialized", "unregistered",
}  # fmt: skip


def names_of(workload: Workload) -> str:
    """Its own name and those of its programs."""
    programs = (container.image.rpartition("/")[2].partition(":")[0] for container in workload.template.spec.containers)
    return " ".join([workload.ref.name, *programs]).lower()


def likeness(workload: Workload, name: str) -> int:
    """How many telling words they share."""
    return len(_words(name) & _words(names_of(workload)) - _COMMON)


def may_remove(workload: Workload, taint: Taint) -> bool:
    """The agent of a taint that is not well known may just name it in a toleration."""
    names_it = any(toleration.key == taint.key for toleration in workload.template.spec.tolerations)
    return bool(likeness(workload, taint.key)) or (names_it and not is_start_up(taint))


def _words(name: str) -> set[str]:
    return set(re.findall(r"[a-z0-9]{3,}", name.lower()))
