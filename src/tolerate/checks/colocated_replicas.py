"""Replicas that sit together, and the pod affinity that puts them there."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property

from tolerate.checks.registry import check
from tolerate.cluster.roles import Roles
from tolerate.kube.base import Ref
from tolerate.kube.controllers import Deployment, ReplicaSet, StatefulSet
from tolerate.kube.nodes import HOSTNAME, Node
from tolerate.kube.pods import Affinity, Pod, PodAffinity, PodAffinityTerm
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.wording import count
from tolerate.kube.workloads import Workload
from tolerate.results.commands import Operand, command, option
from tolerate.results.findings import Finding, Remedy
from tolerate.scheduler.admission import new_pod
from tolerate.scheduler.matching import selects
from tolerate.scheduler.nodeindex import NodeIndex
from tolerate.scheduler.topology import Peers, Topology
from tolerate.simulate.simulation import Simulation


def has_replicas(workload: Workload) -> bool:
    return isinstance(workload.controller, Deployment | StatefulSet | ReplicaSet)


def spread_command(ref: Ref, key: str = HOSTNAME) -> str:
    return command("tolerate", "spread", Operand(ref), *(() if key == HOSTNAME else option("--across", key)))


def terms_of(affinity: PodAffinity | None) -> list[PodAffinityTerm]:
    return [*affinity.required, *(each.pod_affinity_term for each in affinity.preferred)] if affinity else []


def replicas_by_domain(snapshot: Snapshot, workload: Workload, key: str) -> dict[str, list[Pod]]:
    """Its bound pods by their node's value of the label. A node without the label is in no domain."""
    found = defaultdict(list)
    for pod in workload.pods:
        node = snapshot.get(Node, pod.spec.node_name)
        labels = node.labels if node else {}
        if domain := pod.spec.node_name if key == HOSTNAME else labels.get(key):
            found[domain].append(pod)
    return dict(sorted(found.items()))


class Terms:
    """Whose pods a pod affinity term is about."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._topology = Topology(snapshot, NodeIndex(()), [])

    def selects_itself(self, workload: Workload, term: PodAffinityTerm) -> bool:
        pod = new_pod(self._snapshot, workload)
        return self._topology.peers(pod, term).include(pod)

    def slips(self, workload: Workload, affinity: Affinity | None) -> list[PodAffinityTerm]:
        """The terms that draw it to its own pods alone. One that also selects others has a purpose."""
        return [
            term
            for term in terms_of(affinity.pod_affinity if affinity else None)
            if self.selects_itself(workload, term)
            if not self._selects_another(workload, self._topology.peers(new_pod(self._snapshot, workload), term))
        ]

    def _selects_another(self, workload: Workload, peers: Peers) -> bool:
        choices = [
            [self._labelled.get((needed.key, value), []) for value in needed.values]
            for needed in peers.selector
            if needed.operator == "In"
        ]
        likely = min(choices, key=lambda lists: sum(map(len, lists)), default=None)
        return any(
            other.ref != workload.ref
            and other.ref.namespace in peers.namespaces
            and selects(peers.selector, other.template.metadata.labels)
            for others in likely or [list(self._snapshot.workloads.values())]
            for other in others
        )

    @cached_property
    def _labelled(self) -> dict[tuple[str, str], list[Workload]]:
        found = defaultdict(list)
        for workload in self._snapshot.workloads.values():
            for label in workload.template.metadata.labels.items():
                found[label].append(workload)
        return found


@check("pod-affinity-to-itself", "replicas-on-one-node", rank=70)
def colocated_replicas(after: Simulation) -> Iterable[Finding]:
    snapshot, roles, index = after.before.snapshot, after.roles, after.before.index
    terms = Terms(snapshot)
    for workload in filter(has_replicas, snapshot.workloads.values()):
        if not after.is_reported(workload.ref):
            continue
        if slips := terms.slips(workload, workload.template.spec.affinity):
            yield _slip(snapshot, workload, slips)
        elif workload.ref in roles:
            yield from _on_one_node(snapshot, index, workload, roles)


def _slip(snapshot: Snapshot, workload: Workload, slips: list[PodAffinityTerm]) -> Finding:
    assert workload.controller
    by_host = any(term.topology_key == HOSTNAME for term in slips)
    place = "on one node" if by_host else f"in one {slips[0].topology_key}"
    harmful = by_host and workload.controller.spec.replicas > 1 and len(snapshot.nodes) != 1
    node = _only_node(workload)
    return Finding(
        code="pod-affinity-to-itself",
        severity="warning" if harmful else "info",
        subject=str(workload.ref),
        message=f"Its podAffinity selects its own pods, which packs them {place}. Was podAntiAffinity meant?",
        evidence=(f"All of its replicas are on Node/{node}",) if node else (),
        remedy=_spreading(workload, "Replace it with anti-affinity."),
    )


def _on_one_node(snapshot: Snapshot, index: NodeIndex, workload: Workload, roles: Roles) -> Iterator[Finding]:
    if (node := _only_node(workload)) is None:
        return
    if others := index.open_to(new_pod(snapshot, workload).spec) & ~index.named([node]):
        loss = roles[workload.ref].loss.format(where="that node")
        yield Finding(
            code="replicas-on-one-node",
            severity="warning",
            subject=str(workload.ref),
            message=f"All of its replicas are on {node}. If that node is lost, {loss}.",
            evidence=(f"Its selectors and tolerations allow {count(others.bit_count(), 'other node')}",),
            remedy=_spreading(workload, "Put them on different nodes."),
        )


def _only_node(workload: Workload) -> str | None:
    """The node that holds all of several replicas. The surge pod of a single replica is not one."""
    assert workload.controller
    nodes = [pod.spec.node_name for pod in workload.pods if pod.spec.node_name]
    several = len(nodes) > 1 and workload.controller.spec.replicas > 1
    return nodes[0] if several and len(set(nodes)) == 1 else None


def _spreading(workload: Workload, text: str) -> Remedy:
    return Remedy("spread", str(workload.ref), text, spread_command(workload.ref))
