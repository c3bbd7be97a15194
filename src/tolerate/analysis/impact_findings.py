"""A forecast in the user's terms: what breaks, the evidence, and the cure."""

from collections import defaultdict
from collections.abc import Iterator

from tolerate.analysis.forecast import Fate, Forecast
from tolerate.analysis.roles import AUTOSCALER, WEBHOOK_BACKEND
from tolerate.analysis.services import Services
from tolerate.analysis.tolerations import is_transient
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
            yield self._finding(fate, f"workload-{outcome}", severity, self._loss_message(fate))
        elif outcome == "fragile":
            message = "Nothing is evicted, but a pod that restarts has no place."
            yield self._finding(fate, "workload-fragile", severity, message + self._then(fate))
        elif outcome == "moves" and system:
            yield self._moves(fate)
        elif not fate.judged and system and Node not in self._forecast.snapshot.unread:
            yield from self._by_tolerations_alone(fate)
        if fate.loops:
            message = (
                f"Evicted {when(max(after for _, after in fate.evictions))}, again and again: "
                "a timed toleration lets each replacement land on the taint."
            )
            yield self._finding(fate, "eviction-loop", "error", message)

    def autoscaler(self) -> Iterator[Finding]:
        fates = self._forecast.fates.values()
        waiting = [f for f in fates if f.cornered and not (f.workload.is_daemon_set or f.workload.is_bare)]
        for fate in fates if waiting else ():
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
            yield self._finding(fate, "would-be-evicted", severity, message + self._then(fate))
        elif barred and fate.workload.is_daemon_set:
            message = f"It cannot start on a node with {some(barred)}."
            yield self._finding(fate, "would-be-kept-off", "warning", message + self._then(fate))

    def _moves(self, fate: Fate) -> Finding:
        ref, evicted = str(fate.workload.ref), len(fate.evictions)
        gap = " It is out of service until they are ready." if evicted == len(fate.workload.pods) else ""
        places = some(self._forecast.index.names(fate.moves_to))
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
        return f", and writes to {some(sorted(resources))} are rejected" if resources else ", and are skipped"

    def _finding(self, fate: Fate, code: str, severity: Severity, message: str) -> Finding:
        evidence = self._evictions(fate) + [f"no place: {reason}" for reason in fate.reasons]
        if fate.lost_nodes and not fate.stranded:
            evidence.append(f"kept off {some(self._forecast.index.names(fate.lost_nodes))}")
        return Finding(
            code=code,
            severity=severity,
            subject=str(fate.workload.ref),
            message=message,
            evidence=tuple(evidence),
            remedy=self._remedy(fate),
        )

    def _evictions(self, fate: Fate) -> list[str]:
        by_delay = defaultdict(list)
        for pod, after in fate.evictions:
            by_delay[after].append(f"{pod.name} on {pod.spec.node_name}")
        return [f"evicted {when(after)}: {some(sorted(pods), 2)}" for after, pods in sorted(by_delay.items())]

    def _remedy(self, fate: Fate) -> Remedy:
        ref, title = str(fate.workload.ref), self._scenario.title
        command = self._scenario.command("fix", "--only", ref)
        if not fate.workload.is_daemon_set and any(map(is_transient, self._scenario.taints)):
            return Remedy("add-nodes", ref, "Give it other nodes: this taint marks a node as unfit for pods.")
        if fate.role is not None:
            return Remedy("tolerate", ref, f"Tolerate {title}.", command)
        if fate.loops:
            text = "Remove or narrow the timed toleration; or, if it belongs on these nodes, make it permanent."
            return Remedy("narrow-toleration", ref, text, command)
        return Remedy("add-nodes", ref, f"Give it other nodes; tolerate {title} only if it belongs there.", command)
