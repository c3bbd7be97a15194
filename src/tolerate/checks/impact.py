"""A forecast in the user's terms: what breaks, the evidence, and the remedy."""

from collections import defaultdict
from collections.abc import Iterator
from difflib import get_close_matches

from msgspec.structs import replace

from tolerate.checks.registry import On, check
from tolerate.checks.remedies import remedy_for
from tolerate.kube.nodes import Node
from tolerate.kube.taints import NO_SCHEDULE
from tolerate.kube.wording import count, some, when
from tolerate.platforms.catalogue import Provides, is_control_plane
from tolerate.platforms.locks import LOCKS, platform_of
from tolerate.platforms.roles import AUTOSCALER, CONTROL_PLANE, WEBHOOK_BACKEND
from tolerate.results.commands import option
from tolerate.results.findings import Finding, Remedy, Severity
from tolerate.scheduler.admission import new_pod
from tolerate.scheduler.matching import first_match
from tolerate.simulate.impact import WorkloadImpact
from tolerate.simulate.kept_off import is_switched_off
from tolerate.simulate.replacements import spell_reasons
from tolerate.simulate.request import change_for
from tolerate.simulate.simulation import Simulation, simulate

_OUTCOMES = ("workload-down", "workload-degraded", "workload-fragile", "workload-moves", "eviction-loop")
IMPACT_CODES = (*_OUTCOMES, "no-ready-pod", "would-be-evicted", "would-be-kept-off")


@check(*IMPACT_CODES, "autoscaler-may-help", on=On.ANY_CHANGE, rank=20)
def workload_impacts(after: Simulation) -> Iterator[Finding]:
    describe = ImpactFindings(after)
    for impact in () if after.change.losses else after.reported:
        yield from describe.of(impact)
    yield from describe.autoscaler()


@check("control-plane-lost", on=On.NODES, rank=5)
def control_plane_nodes(after: Simulation) -> Iterator[Finding]:
    """Some distributions run the control plane outside pods, so that only its nodes' labels show it."""
    members = [node for node in after.before.index.nodes if is_control_plane(node.labels)]
    going = [node for node in members if node.name in after.change.removed | after.change.loss.nodes]
    if going and 2 * len(going) >= len(members) and not after.before.agents.with_role(CONTROL_PLANE):
        subject, names = str(going[0].ref), some([node.name for node in going])
        yield Finding(
            code="control-plane-lost",
            severity="error",
            subject=subject,
            message=f"The control plane runs on {count(len(members), 'node')}, and has no majority without {names}.",
            remedy=Remedy("add-nodes", subject, "Join another control-plane node first, and remove one at a time."),
        )


@check("taint-near-miss", on=On.TAINTS, rank=60)
def misspelt_taints(after: Simulation) -> Iterator[Finding]:
    carried = {taint.key: taint for taint in after.before.index.taints}
    for taint in after.change.taints:
        if taint not in LOCKS and taint.key not in carried and not after.change.flags:
            for key in get_close_matches(taint.key, carried, 1, 0.9):
                yield Finding(
                    code="taint-near-miss",
                    severity="warning",
                    subject=str(taint),
                    message=f"No node carries this taint, but some carry {carried[key]}. Is it misspelt?",
                    remedy=Remedy("review", str(taint), "Check the spelling, or name the nodes with -l."),
                )


class ImpactFindings:
    def __init__(self, after: Simulation) -> None:
        self._after, self._change = after, after.change
        self._services = after.before.services

    def of(self, impact: WorkloadImpact) -> Iterator[Finding]:
        outcome, system = impact.outcome, self._after.is_system(impact.workload)
        severity: Severity = "error" if system else "warning"
        if outcome in ("down", "degraded"):
            severity = "error" if self._change.moves_nodes else severity
            code = "workload-down" if outcome == "down" else "workload-degraded"
            yield self._finding(impact, self._loss_message(impact), code=code, severity=severity)
        elif outcome == "fragile" and (not impact.lost_nodes or impact.lost_nodes & ~self._after.index.elastic):
            which = "a pod that restarts" if impact.workload.pods else "its next pod"
            message = f"Nothing is evicted, but {which} has no place."
            severity = "warning" if is_switched_off(impact.workload) else severity
            yield self._finding(impact, message + self._then(impact), code="workload-fragile", severity=severity)
        elif outcome == "moves" and system:
            yield self._moves(impact)
        elif not impact.judged and system and Node not in self._after.before.snapshot.unread:
            yield from self._by_tolerations_alone(impact)
        if impact.has_gap and outcome == "moves":
            ref = str(impact.workload.ref)
            yield Finding(
                code="no-ready-pod",
                severity="warning",
                subject=ref,
                message=f"All of its ready pods go at once, so it is out of service {self._until(impact)}.",
                remedy=Remedy("add-replicas", ref, "Run a replica on another node first, with a disruption budget."),
            )
        if impact.loops:
            message = "Evicted again and again: a timed toleration lets each replacement land on the taint."
            yield self._finding(impact, message, code="eviction-loop", severity="error")

    def _until(self, impact: WorkloadImpact) -> str:
        """A lost node's pods stop at once, and are replaced only after their timers."""
        lost = [(pod, after) for pod, after in impact.evictions if pod.spec.node_name in self._change.loss.nodes]
        if not lost:
            return "until a replacement is ready"
        volumes = " Its volume may stay attached for 6 minutes more" if lost[0][0].spec.claims else ""
        return f"until they are evicted {when(min(after for _, after in lost))} and replaced{volumes and f'.{volumes}'}"

    def autoscaler(self) -> Iterator[Finding]:
        impacts = self._after.impacts.values()
        if self._change.added or self._change.losses or not any(impact.failures for impact in impacts):
            return
        counted = self._after.before.agents.providing(Provides.NODE_POOLS) if self._after.before.pools else []
        for impact in self._after.reported:
            if impact.role is AUTOSCALER and impact.outcome != "down" and impact.workload not in counted:
                yield Finding(
                    code="autoscaler-may-help",
                    severity="info",
                    subject=str(impact.workload.ref),
                    message="This autoscaler might add nodes for pods that have no place. That is not counted on.",
                    remedy=Remedy("none", str(impact.workload.ref), "It helps only if a pool's new nodes suit them."),
                )

    def _by_tolerations_alone(self, impact: WorkloadImpact) -> Iterator[Finding]:
        tolerations = new_pod(self._after.before.snapshot, impact.workload).spec.tolerations
        barred = [t for t in self._change.taints if t.effect == NO_SCHEDULE and not first_match(tolerations, t)]
        if impact.evicted_after is not None:
            message = f"On a node with {self._change.title}, its pods are evicted {when(impact.evicted_after)}."
            severity: Severity = "warning" if self._after.before.snapshot.nodes else "error"
            yield self._finding(impact, message + self._then(impact), code="would-be-evicted", severity=severity)
        elif barred and impact.workload.is_daemon_set:
            message = f"It cannot start on a node with {some(barred)}."
            yield self._finding(impact, message + self._then(impact), code="would-be-kept-off", severity="warning")

    def _moves(self, impact: WorkloadImpact) -> Finding:
        ref, evicted = str(impact.workload.ref), len(impact.displaced)
        places = some(self._after.index.places(impact.moves_to))
        return Finding(
            code="workload-moves",
            severity="info",
            subject=ref,
            message=f"Loses {count(evicted, 'pod')}; there is room for the replacements on {places}.",
            evidence=tuple(self._evictions(impact)),
            remedy=Remedy("none", ref, "It recovers by itself."),
        )

    def _loss_message(self, impact: WorkloadImpact) -> str:
        parts = []
        if impact.stranded:
            parts.append(f"Loses {impact.stranded:,} of {count(len(impact.workload.pods), 'pod')} with no replacement.")
        if impact.missing:
            parts.append(f"Already lacks {count(impact.missing, 'pod')} because of {self._change.title}.")
        whole = impact.outcome == "down" or impact.workload.is_daemon_set
        return " ".join(parts) + (self._then(impact, "So") if whole else self._then(impact, "If the rest go too,"))

    def _then(self, impact: WorkloadImpact, opening: str = "Then") -> str:
        if impact.role is None:
            return ""
        where = count(impact.lost_nodes.bit_count(), "node") if impact.lost_nodes else "that node"
        loss = impact.role.loss.format(where=where)
        if impact.role is WEBHOOK_BACKEND:
            loss += self._rejected_writes(impact)
        return f" {opening} {loss}."

    def _rejected_writes(self, impact: WorkloadImpact) -> str:
        services = self._services
        resources = {
            f"{group} objects".lstrip("* ") if resource.startswith("*") else resource
            for hook in services.hooks
            if hook.fails_closed and impact.workload in services.backends(services.find(hook.service))
            for rule in hook.webhook.rules
            for group in rule.api_groups
            for resource in rule.resources
        }
        if resources:
            return f", and writes to {some(sorted(resources))} are rejected"
        return ", and each call may wait out its timeout"

    def _finding(self, impact: WorkloadImpact, message: str, *, code: str, severity: Severity) -> Finding:
        evidence = self._evictions(impact) + [f"no place: {reason}" for reason in spell_failures(self._after, impact)]
        if impact.preempted:
            evidence.append(f"preempted by the replacements of {some(sorted({by for _, by in impact.preempted}))}")
        if impact.held_up_by:
            evidence.append(f"the pods after {impact.held_up_by} are not made until it is ready")
        if impact.lost_nodes and not impact.stranded:
            evidence.append(f"kept off {some(self._after.index.places(impact.lost_nodes))}")
        return Finding(
            code=code,
            severity=severity,
            subject=str(impact.workload.ref),
            message=message,
            evidence=tuple(evidence),
            remedy=remedy_for(self._after, impact),
        )

    def _evictions(self, impact: WorkloadImpact) -> list[str]:
        by_delay = defaultdict(list)
        for pod, after in impact.evictions:
            by_delay[after].append(f"{pod.name} on {pod.spec.node_name}")
        return [f"evicted {when(after)}: {some(sorted(pods), 2)}" for after, pods in sorted(by_delay.items())]


def spell_failures(after: Simulation, impact: WorkloadImpact) -> list[str]:
    index = after.index
    if impact.never_replaced or not index.nodes:
        return [impact.never_replaced.reason if impact.never_replaced else "no node is left"]
    on_pools = [(failure, nodes & index.elastic) for failure, nodes in impact.failures.items()]
    on_nodes = {failure: rest for failure, nodes in impact.failures.items() if (rest := nodes & ~index.elastic)}
    spelt = [f"{some(index.places(nodes))}: {failure}" for failure, nodes in on_pools if nodes]
    return spelt + spell_reasons(on_nodes) or ["the only nodes by then are those being drained"] * bool(impact.unplaced)


@check("exposed-to-lock", on=On.NO_CHANGE, rank=10)
def lock_exposure(state: Simulation) -> Iterator[Finding]:
    for taint, lock in LOCKS.items():
        if not state.lockable[taint] and taint not in state.index.taints:
            continue
        locked = simulate(state.before, change_for(state.snapshot, [taint]))
        describe = ImpactFindings(locked)
        for impact in locked.reported:
            for finding in describe.of(impact) if locked.is_system(impact.workload) else ():
                if finding.severity == "error":
                    opening = f"When {lock.job}s lock {platform_of(lock)}'s compute nodes with {taint}"
                    vouched = state.vouching.holds(impact.workload, taint)
                    remedy = Remedy(
                        "tolerate",
                        finding.subject,
                        "Tolerate the lock.",
                        locked.change.command("fix", *option("--only", finding.subject) * (not vouched)),
                        locked.change.taints,
                    )
                    yield replace(
                        finding, code="exposed-to-lock", message=f"{opening}: {finding.message}", remedy=remedy
                    )
