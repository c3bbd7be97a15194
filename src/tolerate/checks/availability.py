"""What `verify` adds to the audit: whether the reached nodes, the system workloads and their Services work now."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from tolerate.checks.diagnoser import Diagnoser
from tolerate.checks.impact import IMPACT_CODES, ImpactFindings
from tolerate.checks.registry import On, check
from tolerate.cluster.events import LONG_AGO
from tolerate.cluster.pod_history import PodHistory
from tolerate.cluster.roles import is_cluster_dns
from tolerate.cluster.state import ClusterState, per_state
from tolerate.cluster.taints import tolerating
from tolerate.kube.base import condition
from tolerate.kube.controllers import Deployment, ReplicaSet, StatefulSet
from tolerate.kube.pods import Pod
from tolerate.kube.services import Service, ServiceReference
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.wording import count, some
from tolerate.kube.workloads import Workload
from tolerate.results.commands import why_command
from tolerate.results.findings import Finding, Remedy
from tolerate.scheduler.admission import daemon_spec
from tolerate.scheduler.nodeindex import NodeSet, union
from tolerate.scheduler.rollouts import most_unavailable
from tolerate.simulate.impact import WorkloadImpact
from tolerate.simulate.simulation import Simulation, simulate

USUAL_DNS = "Service/kube-system/kube-dns"
_REPLICATED = (Deployment, StatefulSet, ReplicaSet)


@check(on=On.VERIFY, rank=10, diagnoses=True)
def reached_nodes(after: Simulation) -> Iterator[Finding]:
    nodes = {str(node.ref): node for node in after.before.index.nodes if node.name in after.change.taints_on}
    for finding in Diagnoser(simulate(after.before)).unfit_nodes(nodes.values()):
        # The audit gives a new node time to get ready.
        if finding.subject in nodes and (finding.severity == "error" or not nodes[finding.subject].ready):
            yield replace(finding, severity="error")


@check("not-ready", *IMPACT_CODES, on=On.VERIFY, rank=20)
def system_workloads(after: Simulation) -> Iterator[Finding]:
    if not (after.before.snapshot.nodes and after.before.snapshot.saw(Pod)):
        return
    describe = ImpactFindings(after)
    for impact in system_impacts(after):
        ref, expected = str(impact.workload.ref), list(describe.of(impact))
        if all(each.severity != "error" for each in expected) and (problem := shortage(after, impact.workload)):
            waiting = [pod for pod in impact.workload.pods if not pod.ready]
            yield Finding(
                code="not-ready",
                severity="error",
                subject=ref,
                message=f"It {problem}.",
                evidence=tuple(f"{pod.name}: {_obstacle(pod)}" for pod in waiting[:3]),
                remedy=Remedy("investigate", ref, "Find out what holds its pods back.", why_command(ref)),
            )
        yield from expected


def system_impacts(after: Simulation) -> list[WorkloadImpact]:
    return [impact for impact in after.reported if after.is_system(impact.workload)]


def shortage(after: Simulation, workload: Workload) -> str | None:
    """Completes a sentence about a workload that lacks Ready pods now."""
    if workload.is_daemon_set:
        nodes = _unserved(after, workload) & union(after.placement.reach.values())
        return f"is not Ready on {after.spell(nodes)}" if nodes else None
    ready, wanted = replicas(workload)
    return f"has {ready:,} of {count(wanted, 'pod')} Ready" if ready < _needed(workload, wanted) else None


def wanted_on(after: Simulation, daemon_set: Workload) -> NodeSet:
    """The Ready nodes that it selects, and that no taint but the change's keeps it off."""
    spec = daemon_spec(daemon_set)
    tolerations = tolerating(spec.tolerations, after.change.taints)
    return after.index.open_to(replace(spec, tolerations=tolerations)) & after.ready_nodes


def _unserved(after: Simulation, daemon_set: Workload) -> NodeSet:
    return wanted_on(after, daemon_set) & ~after.index.named(pod.spec.node_name for pod in daemon_set.pods if pod.ready)


def replicas(workload: Workload) -> tuple[int, int]:
    """How many of its pods are Ready, and how many should be. A Job's come and go, so none should."""
    ready = sum(pod.ready for pod in workload.pods)
    if isinstance(workload.controller, _REPLICATED):
        return ready, workload.controller.spec.replicas
    return ready, 0 if workload.ref.kind in ("Job", "CronJob") else len(workload.pods)


def _needed(workload: Workload, wanted: int) -> int:
    """Mirrors a Deployment's Available condition, except that no pod at all is never enough."""
    controller = workload.controller
    if not wanted or not isinstance(controller, Deployment) or controller.spec.strategy.type == "Recreate":
        return wanted
    return max(wanted - most_unavailable(controller, wanted), 1)


def _obstacle(pod: Pod) -> str:
    reasons = [status.state.waiting.reason for status in pod.status.containers if status.state.waiting]
    reasons.append(condition(pod.status.conditions, "PodScheduled").reason)
    return next(filter(None, reasons), f"{pod.status.phase or 'Pending'}, and not Ready")


@check("dns-missing", on=On.VERIFY, rank=30)
def cluster_dns(after: Simulation) -> Iterator[Finding]:
    state = after.before
    if state.snapshot.saw(Service) and not dns_services(state):
        message = "Cluster DNS is not installed: no Service on port 53 is labelled k8s-app=kube-dns."
        remedy = Remedy("install", USUAL_DNS, "Install CoreDNS, or its add-on.")
        yield Finding(code="dns-missing", severity="error", subject=USUAL_DNS, message=message, remedy=remedy)


@check("no-ready-endpoints", on=On.NO_CHANGE | On.VERIFY, rank=31)
def essential_services(after: Simulation) -> Iterator[Finding]:
    state, services = after.before, after.before.services
    # Plain manifests show nothing that runs.
    if after.change.is_empty and not (state.snapshot.nodes and state.snapshot.saw(Pod)):
        return
    for reference, loss in (webhook_services(state) | dns_services(state)).items():
        if not services.is_down(reference) or (
            after.change.is_empty and state.namespace not in (None, reference.namespace)
        ):
            continue
        subject, service = service_ref(reference), services.find(reference)
        fault = "has no ready endpoints" if service else "does not exist"
        remedy = Remedy("install", subject, "Install what should answer it, or remove what calls it.")
        if backends := [str(workload.ref) for workload in services.backends(service)]:
            fault += f" from {some(backends)}"
            remedy = Remedy("investigate", backends[0], f"Bring back {backends[0]}.", why_command(backends[0]))
        message = f"It {fault}, so {loss}."
        yield Finding(code="no-ready-endpoints", severity="error", subject=subject, message=message, remedy=remedy)


def dns_services(state: ClusterState) -> dict[ServiceReference, str]:
    """Each with what is lost without it."""
    found = filter(is_cluster_dns, state.snapshot.all(Service))
    return {ServiceReference(each.namespace, each.name): "names do not resolve" for each in found}


def webhook_services(state: ClusterState) -> dict[ServiceReference, str]:
    """Those of the webhooks that fail closed, each with what is lost without it."""
    names = defaultdict(set)
    for hook in state.services.hooks:
        if hook.fails_closed and hook.service and state.namespace in (None, hook.service.namespace):
            names[hook.service].add(hook.webhook.name)
    return {service: f"writes sent to {some(sorted(own), 2)} are rejected" for service, own in names.items()}


def needs_slices(snapshot: Snapshot) -> bool:
    """Only a Service without a selector cannot be judged by its pods."""
    state = ClusterState(snapshot)
    services = map(state.services.find, dns_services(state) | webhook_services(state))
    return any(service and not service.spec.selector for service in services)


def service_ref(service: ServiceReference) -> str:
    return f"Service/{service.namespace}/{service.name}"


@check("lost-to-eviction", on=On.VERIFY, rank=40)
def lost_pods(after: Simulation) -> Iterator[Finding]:
    lost = defaultdict(list)
    for history, is_lost in recent_evictions(after):
        if is_lost:
            lost[history.owner].append(history)
    for ref, histories in sorted(lost.items()):
        causes = some(sorted({history.evicted_by for history in histories}))
        yield Finding(
            code="lost-to-eviction",
            severity="error",
            subject=ref,
            message=f"It is still short of Ready pods after {count(len(histories), 'eviction')} by {causes}.",
            evidence=(f"evicted: {some([history.pod.name for history in histories])}",),
            remedy=Remedy("investigate", ref, "Find out why no pod has taken their place.", why_command(ref)),
        )


@per_state
def recent_evictions(after: Simulation) -> list[tuple[PodHistory, bool]]:
    """Newest first, each with whether it is a system pod that nothing has replaced. Most are known only from Events."""
    state = after.before
    ended = (pod for pod in state.snapshot.pods if not pod.active and pod.status.phase != "Succeeded")
    gone = (history for histories in state.histories.removed.values() for history in histories)
    by_pod = {history.pod.ref: history for history in (*gone, *map(state.histories.of, ended)) if history.evictor}
    evicted = [by_pod[ref] for ref in sorted(by_pod) if state.is_reported(ref)]
    evicted.sort(key=lambda history: history.deleted_at or LONG_AGO, reverse=True)
    workloads = {history.workload for history in evicted}
    judged = (each for each in workloads if each and after.is_system(each) and state.snapshot.saw(Pod))
    lacking = {each.ref: _lacking_on(after, each) for each in judged}

    def is_lost(history: PodHistory) -> bool:
        node = history.pod.spec.node_name if history.is_daemon else ""
        return history.workload is not None and node in lacking.get(history.workload.ref, ())

    return [(history, is_lost(history)) for history in evicted]


def _lacking_on(after: Simulation, workload: Workload) -> set[str]:
    """The nodes where it should run and lacks a pod, and the empty name if it lacks one anywhere."""
    if not workload.is_daemon_set:
        ready, wanted = replicas(workload)
        return {""} if ready < max(wanted, workload.is_bare) else set()
    nodes = after.index.names(_unserved(after, workload))
    return {"", *nodes} if nodes else set()
