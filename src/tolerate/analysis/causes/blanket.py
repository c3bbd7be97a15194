"""A toleration so wide that it holds a pod on a node that is dead or being drained."""

from tolerate.analysis.causes.case import Case, Lead, Steps
from tolerate.analysis.causes.cures import follows
from tolerate.analysis.causes.duties import starts_nodes
from tolerate.analysis.causes.evidence import timeline
from tolerate.analysis.causes.lives import Life
from tolerate.analysis.causes.node_health import added_at, is_dead
from tolerate.analysis.causes.taint_kinds import kind_of
from tolerate.analysis.causes.timers import timers_on
from tolerate.model.diagnoses import Diagnosis
from tolerate.model.findings import Remedy
from tolerate.model.taints import NO_EXECUTE, NO_SCHEDULE, Toleration
from tolerate.rules.matching import first_match


def held(case: Case, life: Life) -> Steps:
    node, pod = life.node, life.pod
    if node is None or life.is_daemon or pod.mirror or timers_on(life):
        return
    for taint in sorted(node.scheduling_taints, key=lambda taint: taint.effect):
        kind, match = kind_of(case, taint), first_match(pod.spec.tolerations, taint)
        if match is None:
            continue
        added = added_at(node, taint)
        evidence = timeline((added, f"the node is tainted {taint}"), (life.bound_at, f"scheduled to {node.name}"))
        if kind == "dead" and taint.effect == NO_EXECUTE and is_dead(case, node):
            yield Diagnosis(
                code="held-on-dead-node",
                severity="error",
                subject=life.subject,
                message=(
                    f"Never evicted from the dead node {node.name}, and so never replaced: "
                    f"{_describe(match)} matches {taint} with no tolerationSeconds."
                ),
                evidence=evidence,
                remedy=_limit(life.owner) if match.key else narrow(life.owner, "then delete this pod"),
            )
            yield Lead(node.ref)
            return
        arrived_since = not (added and life.bound_at) or life.bound_at >= added
        if kind in ("draining", "pressure") and taint.effect in (NO_SCHEDULE, NO_EXECUTE):
            if kind == "pressure" and pod.ready:
                continue
            yield Diagnosis(
                code="held-on-draining-node",
                severity="error" if arrived_since else "warning",
                subject=life.subject,
                message=(
                    f"Nothing keeps it off {node.name}, which is meant to take no pods: {_describe(match)} matches "
                    f"{taint}. So each replacement can land on the same node, and a drain may never end."
                ),
                evidence=evidence,
                remedy=narrow(life.owner, "then drain again"),
            )
            return


def too_early(case: Case, life: Life) -> Steps:
    """A start-up taint holds pods back until the node can serve them, unless they tolerate it."""
    node, workload = life.node, life.workload
    if not (node and workload) or life.pod.ready or life.is_daemon or life.pod.spec.host_network or is_dead(case, node):
        return
    if starts_nodes(case, workload, node.taints):
        return
    for taint in node.taints:
        match = first_match(life.pod.spec.tolerations, taint)
        if match and match.toleration_seconds is None and kind_of(case, taint) in ("starting", "dead"):
            yield Diagnosis(
                code="placed-too-early",
                severity="error",
                certainty="inferred",
                subject=life.subject,
                message=f"It was let onto {node.name} before that could serve it: {_describe(match)} matches {taint}.",
                remedy=narrow(life.owner, "then delete this pod"),
            )
            yield Lead(node.ref)
            return


def on_dead_node(case: Case, life: Life) -> Steps:
    """No timer runs: it is a DaemonSet's or static pod, or the node has no NoExecute taint."""
    if life.node and is_dead(case, life.node):
        if life.is_daemon or life.pod.mirror:
            why = "It belongs to its node, so it is never evicted for that."
        else:
            why = "The node has no NoExecute taint: the controller holds that back while many nodes are down."
        yield Lead(life.node.ref)
        yield Diagnosis(
            code="on-dead-node",
            severity="warning",
            subject=life.subject,
            message=f"It is on {life.node.name}, which is down. {why}",
            remedy=follows(life.subject, life.node.ref),
        )


def narrow(owner: str, then: str) -> Remedy:
    return Remedy("narrow-toleration", owner, f"Replace that toleration with the few keys that it needs, {then}.")


def _limit(owner: str) -> Remedy:
    return Remedy("narrow-toleration", owner, "Give that toleration tolerationSeconds, then delete this pod.")


def _describe(toleration: Toleration) -> str:
    return f"its {'' if toleration.key else 'keyless '}toleration {toleration}"
