"""A forecast in the user's terms: what breaks, the evidence, and the cure."""

from collections import defaultdict
from collections.abc import Iterator

from tolerate.analysis.impact.fate import Fate
from tolerate.analysis.impact.forecast import Forecast
from tolerate.analysis.impact.remedies import remedy_for
from tolerate.analysis.impact.replacements import spell_reasons
from tolerate.analysis.roles import AUTOSCALER, WEBHOOK_BACKEND
from tolerate.analysis.services import Services
from tolerate.model.findings import Finding, Remedy, Severity
from tolerate.model.nodes import Node
from tolerate.model.taints import NO_SCHEDULE
from tolerate.model.wording import count, some, when
from tolerate.rules.admission import new_pod
from tolerate.rules.matching import first_match


class ImpactFindings:
    def __init__(self, forecast: Forecast) -> None:
        self._forecast, self._scenario = forecast, forecast.scenario
        self._services = Services(forecast.snapshot)

    def of(self, fate: Fate) -> Iterator[Finding]:
        outcome, system = fate.outcome, fate.role is not None
        severity: Severity = "error" if system else "warning"
        if outcome in ("down", "degraded"):
            severity = "error" if self._scenario.removed else severity
            code = "workload-down" if outcome == "down" else "workload-degraded"
            yield self._finding(fate, self._loss_message(fate), code=code, severity=severity)
        elif outcome == "fragile" and (not fate.lost_nodes or fate.lost_nodes & ~self._forecast.index.elastic):
            which = "a pod that restarts" if fate.workload.pods else "its next pod"
            message = f"Nothing is evicted, but {which} has no place."
            yield self._finding(fate, message + self._then(fate), code="workload-fragile", severity=severity)
        elif outcome == "moves" and system:
            yield self._moves(fate)
        elif not fate.judged and system and Node not in self._forecast.snapshot.unread:
            yield from self._by_tolerations_alone(fate)
        if fate.loops:
            message = "Evicted again and again: a timed toleration lets each replacement land on the taint."
            yield self._finding(fate, message, code="eviction-loop", severity="error")

    def autoscaler(self) -> Iterator[Finding]:
        fates = self._forecast.fates.values()
        if self._scenario.added or not any(fate.misfits for fate in fates):
            return
        for fate in fates:
            if fate.role is AUTOSCALER and fate.outcome != "down":
                yield Finding(
                    code="autoscaler-may-help",
                    severity="info",
                    subject=str(fate.workload.ref),
                    message="This autoscaler might add nodes for pods that have no place. That is not counted on.",
                    remedy=Remedy("none", str(fate.workload.ref), "It helps only if a pool's new nodes suit them."),
                )

    def _by_tolerations_alone(self, fate: Fate) -> Iterator[Finding]:
        tolerations = new_pod(self._forecast.snapshot, fate.workload).spec.tolerations
        barred = [t for t in self._scenario.taints if t.effect == NO_SCHEDULE and not first_match(tolerations, t)]
        if fate.evicted_after is not None:
            message = f"On a node with {self._scenario.title}, its pods are evicted {when(fate.evicted_after)}."
            severity: Severity = "warning" if self._forecast.snapshot.nodes else "error"
            yield self._finding(fate, message + self._then(fate), code="would-be-evicted", severity=severity)
        elif barred and fate.workload.is_daemon_set:
            message = f"It cannot start on a node with {some(barred)}."
            yield self._finding(fate, message + self._then(fate), code="would-be-kept-off", severity="warning")

    def _moves(self, fate: Fate) -> Finding:
        ref, evicted = str(fate.workload.ref), len(fate.evictions)
        gap = " It is out of service until they are ready." if evicted == len(fate.workload.pods) else ""
        places = some(self._forecast.index.places(fate.moves_to))
        return Finding(
            code="workload-moves",
            severity="info",
            subject=ref,
            message=f"Loses {count(evicted, 'pod')}; there is room for the replacements on {places}.{gap}",
            evidence=tuple(self._evictions(fate)),
            remedy=Remedy("none", ref, "It recovers by itself."),
        )

    def _loss_message(self, fate: Fate) -> str:
        parts = []
        if fate.stranded:
            parts.append(f"Loses {fate.stranded:,} of {count(len(fate.workload.pods), 'pod')} with no replacement.")
        if fate.missing:
            parts.append(f"Already lacks {count(fate.missing, 'pod')} because of {self._scenario.title}.")
        whole = fate.outcome == "down" or fate.workload.is_daemon_set
        return " ".join(parts) + (self._then(fate, "So") if whole else self._then(fate, "If the rest go too,"))

    def _then(self, fate: Fate, opening: str = "Then") -> str:
        if fate.role is None:
            return ""
        where = count(fate.lost_nodes.bit_count(), "node") if fate.lost_nodes else "that node"
        loss = fate.role.loss.format(where=where)
        if fate.role is WEBHOOK_BACKEND:
            loss += self._rejected_writes(fate)
        return f" {opening} {loss}."

    def _rejected_writes(self, fate: Fate) -> str:
        services = self._services
        resources = {
            f"{group} objects".lstrip("* ") if resource.startswith("*") else resource
            for hook in services.hooks
            if hook.fails_closed and fate.workload in services.backends(services.find(hook.service))
            for rule in hook.webhook.rules
            for group in rule.api_groups
            for resource in rule.resources
        }
        if resources:
            return f", and writes to {some(sorted(resources))} are rejected"
        return ", and each call may wait out its timeout"

    def _finding(self, fate: Fate, message: str, *, code: str, severity: Severity) -> Finding:
        evidence = self._evictions(fate) + [f"no place: {reason}" for reason in self._reasons(fate)]
        if fate.held_up_by:
            evidence.append(f"the pods after {fate.held_up_by} are not made until it is ready")
        if fate.lost_nodes and not fate.stranded:
            evidence.append(f"kept off {some(self._forecast.index.places(fate.lost_nodes))}")
        return Finding(
            code=code,
            severity=severity,
            subject=str(fate.workload.ref),
            message=message,
            evidence=tuple(evidence),
            remedy=remedy_for(self._forecast, fate),
        )

    def _reasons(self, fate: Fate) -> list[str]:
        index = self._forecast.index
        if fate.never_replaced or not index.nodes:
            return [fate.never_replaced or "no node is left"]
        on_pools = [(misfit, nodes & index.elastic) for misfit, nodes in fate.misfits.items()]
        on_nodes = {misfit: rest for misfit, nodes in fate.misfits.items() if (rest := nodes & ~index.elastic)}
        spelt = [f"{some(index.places(nodes))}: {misfit}" for misfit, nodes in on_pools if nodes]
        return spelt + spell_reasons(on_nodes)

    def _evictions(self, fate: Fate) -> list[str]:
        by_delay = defaultdict(list)
        for pod, after in fate.evictions:
            by_delay[after].append(f"{pod.name} on {pod.spec.node_name}")
        return [f"evicted {when(after)}: {some(sorted(pods), 2)}" for after, pods in sorted(by_delay.items())]
