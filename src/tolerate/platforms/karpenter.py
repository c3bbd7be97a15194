"""Karpenter's NodePools, and the pods that it launches no node for."""

import re
from datetime import datetime

from msgspec import field

from tolerate.kube.base import Condition, Labels, Object, Quantity, Struct
from tolerate.kube.controllers import CountOrPercent
from tolerate.kube.nodes import HOSTNAME
from tolerate.kube.pods import Pod, PodSpec
from tolerate.kube.selectors import Requirement
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.taints import Taint
from tolerate.platforms.ec2 import Kubelet
from tolerate.platforms.eks import COMPUTE_TYPE
from tolerate.platforms.node_classes import CLASS_LABELS, digests, unread_class, with_node_class
from tolerate.platforms.pools import LAUNCHER, NODE_POOL, Pool, Size

# Auto Mode's nodes have it with no DaemonSet, and no other node can.
AUTO_MODE_DRIVER = "ebs.csi.eks.amazonaws.com"
CAPACITY_TYPE = "karpenter.sh/capacity-type"
_CAPACITY_TYPES = Requirement(CAPACITY_TYPE, "In", ("on-demand", "spot", "reserved"))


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


class NodeClaimMetadata(Struct, frozen=True):
    labels: Labels = {}
    annotations: dict[str, str] | None = None


class NodeClaimTemplate(Struct, frozen=True):
    metadata: NodeClaimMetadata = field(default_factory=NodeClaimMetadata)
    spec: NodeClaimSpec = NodeClaimSpec()


class NodeBudget(Struct, frozen=True):
    nodes: CountOrPercent = "10%"
    reasons: tuple[str, ...] | None = None
    schedule: str = ""


class Disruption(Struct, frozen=True):
    budgets: tuple[NodeBudget, ...] = (NodeBudget(),)


class NodePoolSpec(Struct, frozen=True):
    template: NodeClaimTemplate = field(default_factory=NodeClaimTemplate)
    disruption: Disruption = Disruption()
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


def pool_of(source: NodePool, snapshot: Snapshot) -> Pool:
    template, replicas = source.spec.template, source.spec.replicas
    claim, class_name = template.spec, template.spec.node_class_ref.name
    auto_mode = claim.node_class_ref.group == "eks.amazonaws.com"
    own = {NODE_POOL: source.name, "karpenter.sh/registered": "true", "karpenter.sh/initialized": "true"}
    own |= {COMPUTE_TYPE: "auto"} if auto_mode else {}
    own |= {CLASS_LABELS[auto_mode]: class_name} if class_name else {}
    pool = Pool(
        source.name,
        template.metadata.labels | own,
        (*(Requirement(each.key, each.operator, each.values) for each in claim.requirements), _CAPACITY_TYPES),
        claim.taints,
        claim.startup_taints,
        is_node_pool=True,
        limits=source.spec.limits,
        used=source.status.resources,
        size=None if replicas is None else Size(replicas, "replicas"),
        weight=source.spec.weight,
        min_values={each.key: each.min_values for each in claim.requirements if each.min_values},
        node_class=unread_class(class_name, claim.kubelet, auto_mode=auto_mode),
        auto_mode=auto_mode,
        fault=_fault(source),
        grace_period=claim.termination_grace_period,
        drift_budgets=tuple(each.nodes for each in source.spec.disruption.budgets if _always_limits_drift(each)),
        template=(
            _seconds(claim.expire_after),
            _seconds(claim.termination_grace_period),
            digests(template.metadata.annotations),
        ),
    )
    return with_node_class(pool, snapshot)


def _always_limits_drift(budget: NodeBudget) -> bool:
    return not budget.schedule and (budget.reasons is None or "Drifted" in budget.reasons)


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
    return value == "true" or (now - (pod.status.start_time or now)).total_seconds() < _seconds(value)


def _seconds(duration: str) -> float:
    parts = re.findall(r"([0-9]{1,6}(?:\.[0-9]{1,6})?)([hms])", duration)
    return sum(float(number) * {"h": 3600, "m": 60, "s": 1}[unit] for number, unit in parts)
