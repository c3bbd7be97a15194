"""What the name of an EC2 instance type says about it."""

import re

from tolerate.kube.base import Labels
from tolerate.kube.nodes import ARCH, INSTANCE_TYPE

FAMILY = "karpenter.k8s.aws/instance-family"
CATEGORY = "karpenter.k8s.aws/instance-category"
MANUFACTURER = "karpenter.k8s.aws/instance-cpu-manufacturer"
CPUS = "karpenter.k8s.aws/instance-cpu"
MEBIBYTES = "karpenter.k8s.aws/instance-memory"

# The categories that have each device.
ACCELERATORS = {
    "nvidia.com/": ("g", "gr", "p"),
    "amd.com/": ("g",),
    "aws.amazon.com/neuron": ("inf", "trn"),
    "habana.ai/": ("dl",),
}
_ARCHITECTURE_BY_MAKER = {"aws": "arm64", "intel": "amd64", "amd": "amd64"}
_GIB_PER_CPU = {"c": 2.7, "m": 4, "t": 4, "r": 8}
_SMALL_GIB = {"nano": 0.5, "micro": 1, "small": 2, "medium": 4}


def implied_labels(key: str, value: str) -> Labels:
    """The other labels that an instance type, a family or a CPU's maker settles."""
    if key == MANUFACTURER and value in _ARCHITECTURE_BY_MAKER:
        return {ARCH: _ARCHITECTURE_BY_MAKER[value]}
    family, _, size = value.partition(".")
    parts = re.match(r"([a-z]+)(\d+)", family)
    if key not in (INSTANCE_TYPE, FAMILY) or not parts:
        return {}
    labels = {
        ARCH: "arm64" if re.match(r"a1$|[a-z]+\d+g", family) else "amd64",
        FAMILY: family,
        CATEGORY: parts[1],
        "karpenter.k8s.aws/instance-generation": parts[2],
    }
    return labels | {"karpenter.k8s.aws/instance-size": size} if size else labels


def largest(instance_type: str) -> dict[str, float]:
    """At most this many CPUs and bytes of memory, as far as the name tells."""
    size = instance_type.partition(".")[2]
    if multiple := re.fullmatch(r"(\d*)xlarge", size):
        cpus = 4 * int(multiple[1] or 1)
    elif size == "large" or size in _SMALL_GIB:
        cpus = 2
    else:
        return {}
    category = implied_labels(INSTANCE_TYPE, instance_type).get(CATEGORY, "")
    if category not in _GIB_PER_CPU:
        return {"cpu": cpus}
    gib = _SMALL_GIB[size] if category == "t" and size in _SMALL_GIB else cpus * _GIB_PER_CPU[category]
    return {"cpu": cpus, "memory": gib * 2**30}
