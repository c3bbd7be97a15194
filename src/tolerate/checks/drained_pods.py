"""What a drain that finishes still costs: data, time, and pods that asked to be left alone."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from tolerate.checks.registry import On, check
from tolerate.cluster.services import DELETE, EVICT
from tolerate.cluster.state import per_state
from tolerate.kube.base import DO_NOT_DISRUPT, SAFE_TO_EVICT
from tolerate.kube.nodes import Node
from tolerate.kube.pods import Pod
from tolerate.kube.wording import count, some
from tolerate.kube.workloads import Workload
from tolerate.platforms.catalogue import Provides, upgrade_of
from tolerate.platforms.karpenter import forbids_disruption
from tolerate.platforms.pools import LAUNCHER, pool_name
from tolerate.results.findings import Finding, Remedy
from tolerate.simulate.pool_edits import is_users_label
from tolerate.simulate.simulation import Simulation

_JOB_TRACKING = "batch.kubernetes.io/job-tracking"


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


@per_state
def awaited_by_others(after: Simulation) -> dict[str, str]:
    """For each workload, what else has to agree before its pod is gone."""
    conditions = ((workload, next(_awaited(after, pod), None)) for workload, pod, _ in _drained(after))
    return {str(workload.ref): condition for workload, condition in conditions if condition}


def _awaited(after: Simulation, pod: Pod) -> Iterator[str]:
    services = after.before.services
    yield from (f"something removes its finalizer {name}" for name in pod.metadata.finalizers if name != _JOB_TRACKING)
    for request in (EVICT, DELETE):
        yield from (f"{each.policy.ref} lets its pod go" for each in services.policies_on(pod, *request))
        for hook in services.called_for(pod, *request):
            # A policy engine is sent everything, and one that asks for evictions alone is there to refuse some.
            judges = any(rule.resources == ("pods/eviction",) for rule in hook.webhook.rules)
            if not services.is_down(hook.service):
                yield from [f"the webhook {hook.webhook.name} allows its eviction"] * judges
            elif hook.fails_closed and hook.webhook.match_conditions:
                yield f"the webhook {hook.webhook.name} answers again, unless its matchConditions spare the pod"


@check("drain-may-wait", on=On.NODES, rank=30)
def awaited_pods(after: Simulation) -> Iterator[Finding]:
    for ref, condition in sorted(awaited_by_others(after).items()):
        yield Finding(
            code="drain-may-wait",
            severity="warning",
            subject=ref,
            message=f"The drain waits until {condition}. Whether that happens cannot be read.",
            remedy=Remedy(
                "review", ref, "Try it first with kubectl drain --dry-run=server, and check that its controller runs."
            ),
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


@check("label-lost-in-roll", on=On.NODES, rank=29)
def labels_set_by_hand(after: Simulation) -> Iterator[Finding]:
    """A managed group gives its labels to all of its nodes, so one that only some have is not the group's."""
    groups = defaultdict(list)
    for node in after.before.index.nodes if after.change.roll.nodes else ():
        groups[pool_name(node) if upgrade_of(node.labels) else None].append(node.labels.keys())
    succeeded = after.change.roll.nodes - after.change.unlike
    shared = {name: set.intersection(*map(set, keys)) for name, keys in groups.items() if name}

    def lost(pod: Pod, node: Node) -> list[str]:
        kept = shared.get(pool_name(node) or "") if node.name in succeeded else None
        wanted = (each.key for each in pod.spec.node_requirements if each.operator in ("In", "Exists"))
        return [key for key in wanted if kept and key in node.labels and key not in kept and is_users_label(key)]

    for ref, pod, node in _having(after, lost):
        key = lost(pod, node)[0]
        yield Finding(
            code="label-lost-in-roll",
            severity="warning",
            subject=ref,
            message=f"It selects {key}, which only some nodes of {pool_name(node)} have. A new node will lack it.",
            remedy=Remedy("label-nodes", ref, "Give the group that label, or label each new node before a drain."),
        )
