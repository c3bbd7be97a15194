"""`verify`: the audit, the checks of what runs now and the probes, sorted into named checks."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator

from msgspec.structs import replace

from tolerate.api.next_command import next_command
from tolerate.api.probes import skipped_probes
from tolerate.checks.availability import (
    USUAL_DNS,
    dns_services,
    recent_evictions,
    service_ref,
    shortage,
    system_impacts,
    wanted_on,
    webhook_services,
)
from tolerate.checks.daemonsets import abandoned
from tolerate.checks.impact import lock_exposure
from tolerate.checks.registry import On, kinds_read, run
from tolerate.checks.unseen import note_lacking_to_verify
from tolerate.cluster.pod_history import PodHistory
from tolerate.cluster.state import ClusterState
from tolerate.kube.base import Object
from tolerate.kube.controllers import DaemonSet, Deployment, ReplicaSet, StatefulSet
from tolerate.kube.events import Event
from tolerate.kube.kinds import ROLE_KINDS, Kinds
from tolerate.kube.nodes import Node
from tolerate.kube.pods import Pod
from tolerate.kube.services import (
    MutatingWebhookConfiguration,
    Service,
    ServiceReference,
    ValidatingWebhookConfiguration,
)
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.wording import count, some
from tolerate.kube.workloads import Workload
from tolerate.platforms.roles import CSI_NODE, NODE_AGENT, POD_NETWORK, SERVICE_ROUTING
from tolerate.results.findings import Finding, Remedy, worst_first
from tolerate.results.verification import Check, PastEviction, VerifyReport
from tolerate.scheduler.nodeindex import union
from tolerate.simulate.change import NodeChange
from tolerate.simulate.impact import WorkloadImpact
from tolerate.simulate.simulation import Simulation, simulate

VERIFY_KINDS = kinds_read(On.NO_CHANGE | On.VERIFY)
_AGENTS = {POD_NETWORK: "pod-network", SERVICE_ROUTING: "kube-proxy", CSI_NODE: "csi-node-drivers"}
_OTHER_AGENTS, _WORKLOADS = "system-daemonsets", "system-workloads"


def verify(
    snapshot: Snapshot, change: NodeChange, probes: tuple[Check, ...] | None, namespace: str | None = None
) -> VerifyReport:
    """`probes` are the checks made inside a pod, or None if the user wants none."""
    state = ClusterState(snapshot, namespace)
    now, after = simulate(state), simulate(state, change)
    note_lacking_to_verify(after)
    own = run(after, On.VERIFY)
    # The forecast for the taints that were asked about takes the place of the audit's forecast for a lock.
    audit = _from_audit(after, run(now, without=lock_exposure), own)
    stages = {str(ref): role.stage for ref, role in after.roles.items()}
    found = [*own, *audit, *_failed(probes or ())]
    findings = worst_first(sorted(found, key=lambda finding: stages.get(finding.subject, float("inf"))))
    wanted = (*_Checks(after, findings).all(), *(probes or ()))
    skipped = [f"{check.name}: {check.detail}" for check in wanted if check.status == "skipped"]
    evictions = sorted(recent_evictions(after), key=lambda each: not each[1])
    return VerifyReport(
        verdict=_verdict(after, wanted),
        scope=(*change.scope, *_not_in_force(snapshot, change)),
        checks=wanted if probes is not None else wanted + skipped_probes("--no-probe was given."),
        evictions=tuple(_reported(history, lost) for history, lost in evictions),
        findings=findings,
        unseen=(*state.unseen, *skipped),
        next_command=next_command(after, (each for each in findings if each.severity == "error"), namespace),
    )


def _from_audit(after: Simulation, audit: tuple[Finding, ...], own: tuple[Finding, ...]) -> Iterator[Finding]:
    """An error about an application, or about nodes that the taint does not reach, is a warning here."""
    failing, reached = _failing(own), union(after.placement.reach.values())
    decisive: dict[str, str] = {}
    for workload in (impact.workload for impact in system_impacts(after)):
        if not workload.is_daemon_set or abandoned(after.before, workload) & reached:
            decisive |= dict.fromkeys(_subjects(workload), str(workload.ref))
    for finding in audit:
        if finding.severity != "error":
            yield finding
        elif decisive.get(finding.subject, finding.subject) not in failing:
            yield finding if finding.subject in decisive else replace(finding, severity="warning")


def _subjects(workload: Workload) -> list[str]:
    pods = () if workload.is_daemon_set else workload.pods
    return [str(workload.ref), *(str(pod.ref) for pod in pods)]


def _failing(findings: Iterable[Finding]) -> dict[str, Finding]:
    """The first error of each subject."""
    return {finding.subject: finding for finding in reversed([*findings]) if finding.severity == "error"}


class _Checks:
    """A named check fails if one of its subjects has an error, and is skipped if something unread could hide one."""

    def __init__(self, after: Simulation, findings: tuple[Finding, ...]) -> None:
        self._after, self._snapshot = after, after.before.snapshot
        self._lost = [finding for finding in findings if finding.code == "lost-to-eviction"]
        self._errors = _failing(finding for finding in findings if finding.code != "lost-to-eviction")
        self._reached = union(after.placement.reach.values())

    def all(self) -> Iterator[Check]:
        state = self._after.before
        nodes = [str(node.ref) for node in self._after.index.members(self._reached)]
        unready = self._reached & ~self._after.ready_nodes
        doubts = [f"{self._after.spell(unready)} reports no Ready condition."] if unready else self._unread(Node)
        yield _check("nodes", self._problems(nodes), doubts, f"{count(len(nodes), 'reached node')} Ready.")
        groups: dict[str, list[WorkloadImpact]] = {name: [] for name in (*_AGENTS.values(), _OTHER_AGENTS, _WORKLOADS)}
        for impact in system_impacts(self._after):
            name = _AGENTS.get(impact.role or NODE_AGENT, _OTHER_AGENTS)
            groups[name if impact.workload.is_daemon_set else _WORKLOADS].append(impact)
        for name, impacts in groups.items():
            problems = [problem for impact in impacts for problem in self._workload_problem(impact.workload)]
            of_nodes = name != _WORKLOADS
            yield _check(name, problems, self._doubts(impacts, of_nodes), self._all_well(impacts, of_nodes))
        yield self._services("cluster-dns", dns_services(state), self._unread(Service), USUAL_DNS)
        kinds = (MutatingWebhookConfiguration, ValidatingWebhookConfiguration)
        unread = self._unread(*(kind for kind in kinds if kind in self._snapshot.unread))
        yield self._services("webhooks", webhook_services(state), unread)
        yield self._evictions()

    def _problems(self, subjects: Iterable[str]) -> list[str]:
        return [f"{subject}: {self._errors[subject].message}" for subject in subjects if subject in self._errors]

    def _unread(self, *kinds: type[Object]) -> list[str]:
        return [f"No {kind.PLURAL} were read." for kind in kinds if not self._snapshot.saw(kind)]

    def _workload_problem(self, workload: Workload) -> list[str]:
        problems = self._problems(_subjects(workload))[:1]
        now = problems and shortage(self._after, workload)
        return [f"{workload.ref} {now}."] if now else problems

    def _doubts(self, impacts: list[WorkloadImpact], of_nodes: bool) -> Iterator[str]:
        snapshot = self._snapshot
        yield from self._unread(Pod) if snapshot.nodes else ["No nodes were read."]
        kinds: Kinds = (DaemonSet,) if of_nodes else (Deployment, StatefulSet, ReplicaSet, *ROLE_KINDS)
        # Pods whose controllers are absent show that a dump left their kind out.
        orphaned = {ref.kind for ref, workload in snapshot.workloads.items() if workload.controller is None}
        for kind in kinds:
            if kind in snapshot.unread or kind.__name__ in orphaned:
                yield from self._unread(kind)
            # Its role is unknown, so it may be the very workload that this check looks for.
            yield from (f"{ref} cannot be read." for ref in sorted(snapshot.unreadable) if ref.kind == kind.__name__)
        if of_nodes and impacts and not self._reached & self._after.ready_nodes:
            yield "No reached node is Ready."
        for impact in impacts:
            if impact.doubts:
                yield f"The placement of {impact.workload.ref} is not modelled, since {impact.doubts[0]}."

    def _all_well(self, impacts: list[WorkloadImpact], of_nodes: bool) -> str:
        after = self._after
        if not impacts:
            return f"Not installed in {after.namespace}." if after.namespace else "Not installed."
        if not of_nodes:
            return f"{count(len(impacts), 'workload')} available, and safe from {after.change.title}."
        by_nodes = defaultdict(list)
        for impact in impacts:
            by_nodes[(wanted_on(after, impact.workload) & self._reached).bit_count()].append(impact.workload.ref.name)
        return " ".join(
            f"Ready on {count(nodes, 'node')}: {some(names, 8)}." if nodes else f"For no reached node: {some(names)}."
            for nodes, names in sorted(by_nodes.items(), reverse=True)
        )

    def _services(self, name: str, services: Collection[ServiceReference], doubts: list[str], *more: str) -> Check:
        refs = [service_ref(each) for each in services]
        if unknown := [service_ref(each) for each in services if self._after.before.services.answers(each) is None]:
            doubts = [*doubts, f"What stands behind {some(unknown)} was not read."]
        well = f"{count(len(refs), 'Service')} with ready endpoints: {some(refs)}."
        return _check(
            name, self._problems(refs or more), doubts, well if refs else "No fail-closed webhook calls a Service."
        )

    def _evictions(self) -> Check:
        doubts = self._unread(Pod)
        if Event in self._snapshot.unread:
            doubts.append("No events were read, and an evicted pod leaves no other trace.")
        pods = [history.subject for history, _ in recent_evictions(self._after)]
        well = f"No system pod is still lost to {count(len(pods), 'recent eviction')} ({some(pods, 2)})."
        basis = "" if self._snapshot.saw(Event) else " The input holds no events."
        lost = ", ".join(finding.subject for finding in self._lost)
        problems = [f"Evicted and not replaced: pods of {lost}."] if lost else []
        return _check("evictions", problems, doubts, (well if pods else "No recent eviction was found.") + basis)


def _check(name: str, problems: list[str], doubts: Iterable[str], all_well: str) -> Check:
    if problems:
        return Check(name, "failed", " ".join(problems), tuple(problems))
    doubt = next(iter(doubts), None)
    return Check(name, "skipped", doubt) if doubt else Check(name, "passed", all_well)


def _reported(history: PodHistory, lost: bool) -> PastEviction:
    owner, node = history.owner if history.workload else None, history.pod.spec.node_name or None
    return PastEviction(history.subject, owner, node, history.deleted_at, history.evicted_by, lost)


def _verdict(after: Simulation, checks: tuple[Check, ...]) -> str:
    change = after.change
    statuses, total = Counter(check.status for check in checks), count(len(checks), "check")
    if statuses["failed"]:
        return f"Not working under {change.title}: {statuses['failed']} of {total} failed."
    if statuses["skipped"]:
        return f"No full answer: none failed, but {statuses['skipped']} of {total} could not be made."
    if elsewhere := after.harm_elsewhere:
        return f"In {after.namespace}, all {total} passed. {elsewhere}"
    if after.unseen:
        return f"No full answer: all {total} passed, but not all of the cluster could be read."
    return f"Working under {change.title}: all {total} passed."


def _not_in_force(snapshot: Snapshot, change: NodeChange) -> Iterator[str]:
    carried = {taint for node in snapshot.nodes for taint in node.taints}
    for taint in change.taints:
        if snapshot.nodes and taint not in carried:
            yield f"No node carries {taint} just now, so what survives it is a forecast."


def _failed(probes: tuple[Check, ...]) -> Iterator[Finding]:
    for check in probes:
        if check.status == "failed":
            text = "Fix any other failed check first; then look at the network between the pod and what it calls."
            remedy = Remedy("investigate", check.name, text)
            yield Finding(
                code="probe-failed", severity="error", subject=check.name, message=check.detail, remedy=remedy
            )
