"""The pods that would replace a workload's pods, with alike ones judged once."""

from collections.abc import Iterable
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from tolerate.cluster.taints import tolerating
from tolerate.kube.pods import Pod, Template
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.taints import Taint
from tolerate.kube.wording import count
from tolerate.kube.workloads import Workload
from tolerate.scheduler.admission import replacement
from tolerate.scheduler.nodeindex import NodeSet
from tolerate.scheduler.scheduler import FilterFailure


class Batch(NamedTuple):
    """`pod` stands for the replacement of each of `replaced`."""

    pod: Pod
    replaced: list[Pod]


def batches(
    snapshot: Snapshot, workload: Workload, pods: Iterable[Pod], template: Template | None = None
) -> list[Batch]:
    alike: dict[bytes, list[Pod]] = {}
    for pod in pods:
        alike.setdefault(likeness(workload, pod), []).append(pod)
    return [Batch(replacement(snapshot, workload, group[0], template), group) for group in alike.values()]


def likeness(workload: Workload, pod: Pod) -> bytes:
    """Equal for the pods of a workload whose replacements are alike."""
    spec = replace(pod.spec, node_name="", affinity=None if workload.is_daemon_set else pod.spec.affinity)
    return msgspec.msgpack.encode((spec, pod.labels))


def tolerant(pod: Pod, taints: Iterable[Taint]) -> Pod:
    """The same pod, as if these taints were not there."""
    return replace(pod, spec=replace(pod.spec, tolerations=tolerating(pod.spec.tolerations, taints)))


def spell_reasons(reasons: dict[FilterFailure, NodeSet], most: int = 4) -> list[str]:
    """The reasons that cover the most nodes."""
    ranked = sorted(reasons.items(), key=lambda reason: -reason[1].bit_count())
    return [f"{count(nodes.bit_count(), 'node')}: {failure}" for failure, nodes in ranked[:most]]
