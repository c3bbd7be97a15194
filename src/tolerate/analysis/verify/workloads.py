"""Whether the system workloads run now, and would go on running under the taint."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from tolerate.analysis.impact.fate import Fate
from tolerate.analysis.impact.findings import ImpactFindings
from tolerate.analysis.impact.forecast import Forecast
from tolerate.analysis.roles import CSI_NODE, POD_NETWORK, SERVICE_ROUTING
from tolerate.analysis.sunk import always_needed
from tolerate.analysis.tolerations import tolerating
from tolerate.model.base import Object, condition
from tolerate.model.commands import why_command
from tolerate.model.controllers import DaemonSet, Deployment, ReplicaSet, StatefulSet
from tolerate.model.findings import Finding, Remedy
from tolerate.model.kinds import ROLE_KINDS
from tolerate.model.nodes import Node
from tolerate.model.pods import Pod
from tolerate.model.verification import Check, Judged
from tolerate.model.wording import count, some
from tolerate.model.workloads import Workload
from tolerate.rules.admission import daemon_spec
from tolerate.rules.nodeindex import NodeSet
from tolerate.rules.rollouts import most_unavailable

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
    def __init__(self, forecast: Forecast, namespace: str | None) -> None:
        self.forecast, self._namespace = forecast, namespace
        self._describe = ImpactFindings(forecast)
        index = forecast.index
        self._ready = index.named(node.name for node in index.nodes if node.ready)
        self._reached = index.named(forecast.scenario.taints_on) & self._ready
        nine = always_needed(forecast.scenario.taints)
        system = (fate for ref, fate in forecast.fates.items() if fate.role or ref in nine)
        self.system = {fate.workload.ref: fate for fate in system if namespace in (None, fate.workload.ref.namespace)}

    def checks(self) -> Iterator[Judged]:
        agents = [fate for fate in self.system.values() if fate.workload.is_daemon_set]
        for name in (*_NAMED_AGENTS.values(), _OTHER_AGENTS):
            yield self._check(name, [fate for fate in agents if _check_of(fate) == name], of_nodes=True)
        yield self._check("system-workloads", [f for f in self.system.values() if not f.workload.is_daemon_set])

    def unserved(self, workload: Workload) -> NodeSet:
        """The Ready nodes that a DaemonSet selects, that no other taint keeps it off, and where no pod is Ready."""
        served = self.forecast.index.named(pod.spec.node_name for pod in workload.pods if pod.ready)
        return self._wanted(workload) & self._ready & ~served

    def _wanted(self, workload: Workload) -> NodeSet:
        spec = daemon_spec(workload)
        tolerations = tolerating(spec.tolerations, self.forecast.scenario.taints)
        return self.forecast.index.open_to(replace(spec, tolerations=tolerations))

    def _check(self, name: str, fates: list[Fate], of_nodes: bool = False) -> Judged:
        snapshot = self.forecast.snapshot
        if not snapshot.nodes or not snapshot.saw(Pod):
            kind = Pod if snapshot.nodes else Node
            return Judged(Check(name, "skipped", f"No {kind.PLURAL} were read."))
        problems, findings = [], []
        for fate in fates:
            problem, found = self._judge(fate)
            if problem:
                problems.append(f"{fate.workload.ref} {problem}")
            findings += found
        if problems:
            return Judged(Check(name, "failed", f"{'; '.join(problems)}."), tuple(findings))
        if doubt := next(self._doubts(fates, of_nodes), None):
            return Judged(Check(name, "skipped", doubt), tuple(findings))
        return Judged(Check(name, "passed", self._all_well(fates, of_nodes)), tuple(findings))

    def _judge(self, fate: Fate) -> tuple[str | None, list[Finding]]:
        """What is wrong with one workload, if anything, and the findings that explain it."""
        workload, forecast = fate.workload, list(self._describe.of(fate))
        ready, wanted = replicas(workload)
        if workload.is_daemon_set:
            nodes = self.forecast.index.names(self.unserved(workload) & self._reached)
            now = f"is not Ready on {some(nodes)}" if nodes else None
        else:
            now = f"has {ready:,} of {count(wanted, 'pod')} Ready" if ready < _needed(workload, wanted) else None
        if fate.outcome in _BROKEN:
            return now or f"{_BROKEN[fate.outcome]} under {self.forecast.scenario.title}", forecast
        if now:
            return now, [_not_ready(workload, now), *forecast]
        return None, forecast

    def _doubts(self, fates: list[Fate], of_nodes: bool) -> Iterator[str]:
        snapshot = self.forecast.snapshot
        kinds: Iterable[type[Object]] = [DaemonSet] if of_nodes else (*_REPLICATED, *ROLE_KINDS)
        # Pods whose controllers are absent show that a dump left their kind out.
        orphaned = {ref.kind for ref, workload in snapshot.workloads.items() if workload.controller is None}
        for kind in kinds:
            if kind in snapshot.unread or (not snapshot.saw(kind) and kind.__name__ in orphaned):
                yield f"No {kind.PLURAL} were read."
            # Its role is unknown, so it may be the very workload that this check looks for.
            yield from (f"{ref} cannot be read." for ref in sorted(snapshot.unreadable) if ref.kind == kind.__name__)
        if of_nodes and fates and not self._reached:
            yield "No reached node is Ready."
        for fate in fates:
            if fate.doubts:
                yield f"The placement of {fate.workload.ref} is not modelled, since {fate.doubts[0]}."

    def _all_well(self, fates: list[Fate], of_nodes: bool) -> str:
        if not fates:
            return f"Not installed in {self._namespace}." if self._namespace else "Not installed."
        if not of_nodes:
            return f"{count(len(fates), 'workload')} available, and safe from {self.forecast.scenario.title}."
        by_nodes = defaultdict(list)
        for fate in fates:
            by_nodes[(self._wanted(fate.workload) & self._reached).bit_count()].append(fate.workload.ref.name)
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


def _check_of(fate: Fate) -> str:
    return _NAMED_AGENTS.get(fate.role, _OTHER_AGENTS) if fate.role else _OTHER_AGENTS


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
