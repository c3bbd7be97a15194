"""Whether the system workloads run now, and would go on running under the taint."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from tolerate.checks.impact import ImpactFindings
from tolerate.cluster.tolerations import tolerating
from tolerate.kube.base import Object, condition
from tolerate.kube.controllers import DaemonSet, Deployment, ReplicaSet, StatefulSet
from tolerate.kube.kinds import ROLE_KINDS
from tolerate.kube.nodes import Node
from tolerate.kube.pods import Pod
from tolerate.kube.wording import count, some
from tolerate.kube.workloads import Workload
from tolerate.platforms.roles import CSI_NODE, POD_NETWORK, SERVICE_ROUTING
from tolerate.results.commands import why_command
from tolerate.results.findings import Finding, Remedy
from tolerate.results.verification import Check, Judged
from tolerate.scheduler.admission import daemon_spec
from tolerate.scheduler.nodeindex import NodeSet
from tolerate.scheduler.rollouts import most_unavailable
from tolerate.simulate.impact import WorkloadImpact
from tolerate.simulate.simulation import Simulation

_NAMED_AGENTS = {POD_NETWORK: "pod-network", SERVICE_ROUTING: "kube-proxy", CSI_NODE: "csi-node-drivers"}
_OTHER_AGENTS = "system-daemonsets"
_REPLICATED = (Deployment, StatefulSet, ReplicaSet)
_BROKEN = {
    "down": "would lose all its pods",
    "degraded": "would lose pods",
    "fragile": "has no place for a pod that restarts",
    "loops": "would be evicted again and again",
}


class Health:
    def __init__(self, after: Simulation, namespace: str | None) -> None:
        self.after, self._namespace = after, namespace
        self._describe = ImpactFindings(after)
        index = after.index
        self._ready = index.named(node.name for node in index.nodes if node.ready)
        self._reached = index.named(after.change.taints_on) & self._ready
        system = (impact for impact in after.impacts.values() if after.is_system(impact.workload))
        self.system = {
            impact.workload.ref: impact for impact in system if namespace in (None, impact.workload.ref.namespace)
        }

    def checks(self) -> Iterator[Judged]:
        agents = [impact for impact in self.system.values() if impact.workload.is_daemon_set]
        for name in (*_NAMED_AGENTS.values(), _OTHER_AGENTS):
            yield self._check(name, [impact for impact in agents if _check_of(impact) == name], of_nodes=True)
        yield self._check("system-workloads", [f for f in self.system.values() if not f.workload.is_daemon_set])

    def unserved(self, workload: Workload) -> NodeSet:
        """The Ready nodes that a DaemonSet selects, that no other taint keeps it off, and where no pod is Ready."""
        served = self.after.index.named(pod.spec.node_name for pod in workload.pods if pod.ready)
        return self._wanted(workload) & self._ready & ~served

    def _wanted(self, workload: Workload) -> NodeSet:
        spec = daemon_spec(workload)
        tolerations = tolerating(spec.tolerations, self.after.change.taints)
        return self.after.index.open_to(replace(spec, tolerations=tolerations))

    def _check(self, name: str, impacts: list[WorkloadImpact], of_nodes: bool = False) -> Judged:
        snapshot = self.after.before.snapshot
        if not snapshot.nodes or not snapshot.saw(Pod):
            kind = Pod if snapshot.nodes else Node
            return Judged(Check(name, "skipped", f"No {kind.PLURAL} were read."))
        problems, findings = [], []
        for impact in impacts:
            problem, found = self._judge(impact)
            if problem:
                problems.append(f"{impact.workload.ref} {problem}")
            findings += found
        if problems:
            return Judged(Check(name, "failed", f"{'; '.join(problems)}."), tuple(findings))
        if doubt := next(self._doubts(impacts, of_nodes), None):
            return Judged(Check(name, "skipped", doubt), tuple(findings))
        return Judged(Check(name, "passed", self._all_well(impacts, of_nodes)), tuple(findings))

    def _judge(self, impact: WorkloadImpact) -> tuple[str | None, list[Finding]]:
        """What is wrong with one workload, if anything, and the findings that explain it."""
        workload, expected = impact.workload, list(self._describe.of(impact))
        ready, wanted = replicas(workload)
        if workload.is_daemon_set:
            nodes = self.after.index.names(self.unserved(workload) & self._reached)
            now = f"is not Ready on {some(nodes)}" if nodes else None
        else:
            now = f"has {ready:,} of {count(wanted, 'pod')} Ready" if ready < _needed(workload, wanted) else None
        if impact.outcome in _BROKEN:
            return now or f"{_BROKEN[impact.outcome]} under {self.after.change.title}", expected
        if now:
            return now, [_not_ready(workload, now), *expected]
        return None, expected

    def _doubts(self, impacts: list[WorkloadImpact], of_nodes: bool) -> Iterator[str]:
        snapshot = self.after.before.snapshot
        kinds: Iterable[type[Object]] = [DaemonSet] if of_nodes else (*_REPLICATED, *ROLE_KINDS)
        # Pods whose controllers are absent show that a dump left their kind out.
        orphaned = {ref.kind for ref, workload in snapshot.workloads.items() if workload.controller is None}
        for kind in kinds:
            if kind in snapshot.unread or (not snapshot.saw(kind) and kind.__name__ in orphaned):
                yield f"No {kind.PLURAL} were read."
            # Its role is unknown, so it may be the very workload that this check looks for.
            yield from (f"{ref} cannot be read." for ref in sorted(snapshot.unreadable) if ref.kind == kind.__name__)
        if of_nodes and impacts and not self._reached:
            yield "No reached node is Ready."
        for impact in impacts:
            if impact.doubts:
                yield f"The placement of {impact.workload.ref} is not modelled, since {impact.doubts[0]}."

    def _all_well(self, impacts: list[WorkloadImpact], of_nodes: bool) -> str:
        if not impacts:
            return f"Not installed in {self._namespace}." if self._namespace else "Not installed."
        if not of_nodes:
            return f"{count(len(impacts), 'workload')} available, and safe from {self.after.change.title}."
        by_nodes = defaultdict(list)
        for impact in impacts:
            by_nodes[(self._wanted(impact.workload) & self._reached).bit_count()].append(impact.workload.ref.name)
        return " ".join(
            f"Ready on {count(nodes, 'node')}: {some(names, 8)}." if nodes else f"For no reached node: {some(names)}."
            for nodes, names in sorted(by_nodes.items(), reverse=True)
        )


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


def _check_of(impact: WorkloadImpact) -> str:
    return _NAMED_AGENTS.get(impact.role, _OTHER_AGENTS) if impact.role else _OTHER_AGENTS


def _not_ready(workload: Workload, problem: str) -> Finding:
    ref, waiting = str(workload.ref), [pod for pod in workload.pods if not pod.ready]
    return Finding(
        code="not-ready",
        severity="error",
        subject=ref,
        message=f"It {problem}.",
        evidence=tuple(f"{pod.name}: {_obstacle(pod)}" for pod in waiting[:3]),
        remedy=Remedy("investigate", ref, "Find out what holds its pods back.", why_command(ref)),
    )


def _obstacle(pod: Pod) -> str:
    reasons = [status.state.waiting.reason for status in pod.status.containers if status.state.waiting]
    reasons.append(condition(pod.status.conditions, "PodScheduled").reason)
    return next(filter(None, reasons), f"{pod.status.phase or 'Pending'}, and not Ready")
