"""What a drain that finishes still costs: data, time, and pods that asked to be left alone."""

from collections.abc import Callable, Iterator

from tolerate.checks.registry import On, check
from tolerate.cluster.state import per_state
from tolerate.kube.base import DO_NOT_DISRUPT, SAFE_TO_EVICT
from tolerate.kube.nodes import Node
from tolerate.kube.pods import Pod
from tolerate.kube.wording import count, some
from tolerate.kube.workloads import Workload
from tolerate.platforms.catalogue import Provides, upgrade_of
from tolerate.platforms.karpenter import forbids_disruption
from tolerate.platforms.pools import LAUNCHER
from tolerate.results.findings import Finding, Remedy
from tolerate.simulate.simulation import Simulation


@per_state
def _drained(after: Simulation) -> list[tuple[Workload, Pod, Node]]:
    snapshot = after.before.snapshot
    nodes = (node for node in after.before.index.nodes if node.name in after.change.cordoned)
    pods = ((snapshot.workload_of(pod), pod, node) for node in nodes for pod in snapshot.pods_on.get(node.name, ()))
    movable = (each for each in pods if not (each[0].is_daemon_set or each[0].is_static))
    return [each for each in movable if each[1].active and after.is_reported(each[0].ref)]


def _having(after: Simulation, test: Callable[[Pod, Node], object]) -> Iterator[tuple[str, Pod, Node]]:
    """One pod of each workload."""
    found = {str(workload.ref): (pod, node) for workload, pod, node in _drained(after) if test(pod, node)}
    return ((ref, *found[ref]) for ref in sorted(found))


@check("drain-needs-force", "empty-dir-lost", on=On.NODES, rank=32)
def refused_by_kubectl(after: Simulation) -> Iterator[Finding]:
    if after.before.snapshot.has_fewer_fields and _drained(after):
        after.note_unseen("emptyDirs and annotations against eviction: a format 1 snapshot has none; take it again")
    for ref, *_ in _having(after, lambda pod, _: pod.metadata.controller is None):
        yield Finding(
            code="drain-needs-force",
            severity="warning",
            subject=ref,
            message="No controller owns it, so kubectl drain refuses its whole node without --force.",
            remedy=Remedy("review", ref, "Let it finish, or drain with --force and start it again afterwards."),
        )
    for ref, *_ in _having(after, lambda pod, _: any(volume.empty_dir is not None for volume in pod.spec.volumes)):
        yield Finding(
            code="empty-dir-lost",
            severity="warning",
            subject=ref,
            message="Its emptyDir is lost. kubectl drain refuses its whole node without --delete-emptydir-data.",
            remedy=Remedy("review", ref, "Save what it cannot make again, and drain with that flag."),
        )


@check("annotated-against-eviction", on=On.NODES, rank=31)
def annotated_pods(after: Simulation) -> Iterator[Finding]:
    now, held = after.before.snapshot.now, {id(each.pod) for each in after.forecast.outlook.run.blocked}
    scaled = bool(after.before.agents.providing(Provides.NODE_GROUP_SCALING))

    def is_annotated(pod: Pod, _: Node) -> bool:
        asks = forbids_disruption(pod, now) or pod.metadata.known_annotations.safe_to_evict == "false"
        return asks and id(pod) not in held

    for ref, pod, node in _having(after, is_annotated):
        upgrade = upgrade_of(node.labels)
        annotation, heeder, heeded = f'{SAFE_TO_EVICT}: "false"', "the cluster autoscaler", scaled
        if forbids_disruption(pod, now):
            annotation, heeder, heeded = DO_NOT_DISRUPT, LAUNCHER, bool(upgrade and upgrade.heeds_annotations)
        yield Finding(
            code="annotated-against-eviction",
            severity="warning" if heeded else "info",
            subject=ref,
            message=f"It is annotated {annotation}. kubectl drain evicts it all the same; {heeder} would wait for it.",
            remedy=Remedy("review", ref, "Let its work end first, or remove the annotation."),
        )


@check("drain-outlasts-timeout", on=On.NODES, rank=33)
def slow_to_stop(after: Simulation) -> Iterator[Finding]:
    def is_slow(pod: Pod, node: Node) -> object:
        upgrade = node.name in after.change.roll.nodes and upgrade_of(node.labels)
        return upgrade and upgrade.seconds and pod.spec.termination_grace_period_seconds > upgrade.seconds

    for ref, pod, node in _having(after, is_slow):
        upgrade, grace = upgrade_of(node.labels), pod.spec.termination_grace_period_seconds
        assert upgrade
        yield Finding(
            code="drain-outlasts-timeout",
            severity="warning",
            subject=ref,
            message=f"It may take its grace period of {grace:,} s to stop. {upgrade.when_blocked}",
            remedy=Remedy("review", ref, "Drain its nodes yourself first, or shorten terminationGracePeriodSeconds."),
        )


@check("returns-to-drained-node", on=On.NODES, rank=34)
def returning_pods(after: Simulation) -> Iterator[Finding]:
    for impact in (each for each in after.reported if each.returns and not each.workload.is_daemon_set):
        ref, nodes = str(impact.workload.ref), {pod.spec.node_name for pod, _ in impact.evictions}
        yield Finding(
            code="returns-to-drained-node",
            severity="warning",
            subject=ref,
            message="It tolerates the cordon, so a replacement can land on a drained node and go with it, unevicted.",
            evidence=(f"has {count(len(impact.evictions), 'pod')} on {some(sorted(nodes))}",),
            remedy=Remedy("narrow-toleration", ref, "Tolerate only the taints that it needs, and name no node."),
        )
