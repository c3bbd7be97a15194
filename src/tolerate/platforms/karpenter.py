"""Karpenter's NodePools and node classes, and the pods that it launches no node for."""

import re
from datetime import datetime

from msgspec import field
from msgspec.structs import replace

from tolerate.kube.base import Condition, Object, Quantity, Struct, TemplateMetadata
from tolerate.kube.nodes import HOSTNAME
from tolerate.kube.pods import Pod, PodSpec
from tolerate.kube.selectors import Requirement
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.taints import Taint
from tolerate.platforms.ec2 import Kubelet
from tolerate.platforms.eks import COMPUTE_TYPE
from tolerate.platforms.pools import LAUNCHER, NODE_POOL, Pool, Size
from tolerate.scheduler.resources import ONE, thousandths

# Auto Mode's nodes have it with no DaemonSet, and no other node can.
AUTO_MODE_DRIVER = "ebs.csi.eks.amazonaws.com"
_AUTO_MODE_DISK = 80


class NodeClassReference(Struct, frozen=True):
    group: str = ""
    name: str = ""


class PoolRequirement(Requirement, frozen=True):
    min_values: int = 0


class NodeClaimSpec(Struct, frozen=True):
    node_class_ref: NodeClassReference = NodeClassReference()
    requirements: tuple[PoolRequirement, ...] = ()
    taints: tuple[Taint, ...] = ()
    startup_taints: tuple[Taint, ...] = ()
    expire_after: str = "720h"
    termination_grace_period: str = ""
    # Before v1. It has moved to the node class.
    kubelet: Kubelet | None = None


class NodeClaimTemplate(Struct, frozen=True):
    metadata: TemplateMetadata = field(default_factory=TemplateMetadata)
    spec: NodeClaimSpec = NodeClaimSpec()


class NodePoolSpec(Struct, frozen=True):
    template: NodeClaimTemplate = field(default_factory=NodeClaimTemplate)
    limits: dict[str, Quantity] = {}
    weight: int = 0
    replicas: int | None = None


class NodePoolStatus(Struct, frozen=True):
    conditions: tuple[Condition, ...] = ()
    resources: dict[str, Quantity] = {}


class NodePool(Object, frozen=True):
    API, PLURAL, NAMESPACED, OPTIONAL = "karpenter.sh/v1", "nodepools", False, True

    spec: NodePoolSpec = field(default_factory=NodePoolSpec)
    status: NodePoolStatus = field(default_factory=NodePoolStatus)


class Disk(Struct, frozen=True):
    volume_size: Quantity = "20Gi"


class BlockDevice(Struct, frozen=True):
    root_volume: bool = False
    ebs: Disk = Disk()


class NodeClassSpec(Struct, frozen=True):
    kubelet: Kubelet | None = None
    block_device_mappings: tuple[BlockDevice, ...] = ()


class EC2NodeClass(Object, frozen=True):
    API, PLURAL, NAMESPACED, OPTIONAL = "karpenter.k8s.aws/v1", "ec2nodeclasses", False, True

    spec: NodeClassSpec = NodeClassSpec()


def pool_of(source: NodePool, snapshot: Snapshot) -> Pool:
    template, replicas = source.spec.template, source.spec.replicas
    claim = template.spec
    auto_mode = claim.node_class_ref.group == "eks.amazonaws.com"
    own = {NODE_POOL: source.name, "karpenter.sh/registered": "true", "karpenter.sh/initialized": "true"}
    pool = Pool(
        source.name,
        template.metadata.labels | own | ({COMPUTE_TYPE: "auto"} if auto_mode else {}),
        tuple(Requirement(each.key, each.operator, each.values) for each in claim.requirements),
        claim.taints,
        claim.startup_taints,
        is_node_pool=True,
        limits=source.spec.limits,
        used=source.status.resources,
        size=None if replicas is None else Size(replicas, "replicas"),
        weight=source.spec.weight,
        min_values={each.key: each.min_values for each in claim.requirements if each.min_values},
        kubelet=claim.kubelet or Kubelet(),
        disk=_AUTO_MODE_DISK if auto_mode else Pool("").disk,
        unread_class="" if auto_mode else claim.node_class_ref.name,
        auto_mode=auto_mode,
        fault=_fault(source),
        grace_period=claim.termination_grace_period,
        template=(claim.node_class_ref.name, claim.expire_after, claim.termination_grace_period),
    )
    return with_node_class(pool, snapshot)


def with_node_class(pool: Pool, snapshot: Snapshot) -> Pool:
    """The class may be in the pool's own file, or else in the cluster."""
    if not (found := snapshot.get(EC2NodeClass, pool.unread_class)):
        return pool
    # Bottlerocket keeps pods' data on its second volume.
    *_, disk = sorted(found.spec.block_device_mappings, key=lambda each: each.root_volume) or [BlockDevice()]
    gibibytes = thousandths(disk.ebs.volume_size) // (ONE * 2**30)
    return replace(pool, kubelet=found.spec.kubelet or pool.kubelet, disk=gibibytes, unread_class="")


def _fault(source: NodePool) -> str:
    if source.metadata.deletion_timestamp:
        return "is being deleted"
    for each in source.status.conditions:
        # Other conditions are Unknown until its first node has launched.
        if each.status == "False" or (each.type, each.status) == ("Ready", "Unknown"):
            return f"is not Ready ({each.type}={each.status})"
    return ""


def ignored_because(spec: PodSpec) -> str | None:
    """Why Karpenter launches no node for this pod, whatever the pools. Mirrors its provisioner's `Validate`."""
    if any(term.match_fields for term in spec.node_terms):
        return f"{LAUNCHER} ignores a pod whose node affinity has matchFields"
    if any(each.key == HOSTNAME for each in spec.node_requirements):
        return f"{LAUNCHER} ignores a pod that selects nodes by {HOSTNAME}"
    return None


def forbids_disruption(pod: Pod, now: datetime) -> bool:
    """Its annotation is `true`, or a duration from its start that has not run out."""
    value = pod.metadata.known_annotations.do_not_disrupt
    parts = re.findall(r"([0-9]{1,6}(?:\.[0-9]{1,6})?)([hms])", value)
    seconds = sum(float(number) * {"h": 3600, "m": 60, "s": 1}[unit] for number, unit in parts)
    return value == "true" or (now - (pod.status.start_time or now)).total_seconds() < seconds
