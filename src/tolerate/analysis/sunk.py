"""What is known about SUNK, Slurm on Kubernetes."""

from collections.abc import Collection

from tolerate.model.base import Ref
from tolerate.model.labels import NODESET_LABEL
from tolerate.model.snapshot import Snapshot
from tolerate.model.taints import LOCK, Taint

# The workloads that SUNK's runbook for EKS names.
THE_NINE = (
    Ref("DaemonSet", "kube-system", "aws-node"),
    Ref("DaemonSet", "kube-system", "kube-proxy"),
    Ref("DaemonSet", "kube-system", "ebs-csi-node"),
    Ref("Deployment", "kube-system", "coredns"),
    Ref("Deployment", "cert-manager", "cert-manager"),
    Ref("Deployment", "cert-manager", "cert-manager-cainjector"),
    Ref("Deployment", "cert-manager", "cert-manager-webhook"),
    Ref("Deployment", "moco-system", "moco-controller"),
    Ref("DaemonSet", "monitoring", "dcgm-exporter"),
)


def compute_nodes(snapshot: Snapshot) -> set[str]:
    """The nodes that a Slurm job can lock. An idle one carries no taint, so labels are the only sign."""
    hosts = {pod.spec.node_name for pod in snapshot.pods if NODESET_LABEL in pod.metadata.labels and pod.active}
    return {node.name for node in snapshot.nodes if NODESET_LABEL in node.labels or node.name in hosts}


def always_needed(taints: Collection[Taint]) -> tuple[Ref, ...]:
    """The workloads that count as system ones under these taints, whatever their structure."""
    return THE_NINE if LOCK in taints else ()
