"""A toleration so wide that it holds a pod on a node that is dead or being drained."""

from tolerate.checks.node_health import added_at
from tolerate.checks.registry import About, cause
from tolerate.checks.remedies import fix_first
from tolerate.checks.timers import timers_on
from tolerate.cluster.events import timeline
from tolerate.cluster.pod_history import PodHistory
from tolerate.kube.taints import NO_EXECUTE, NO_SCHEDULE, Toleration
from tolerate.platforms.catalogue import TaintClass
from tolerate.results.findings import Diagnosis, Remedy, Steps, UpstreamCause
from tolerate.scheduler.matching import first_match
from tolerate.simulate.simulation import Simulation


@cause("held-on-dead-node", "held-on-draining-node", about=About.MISPLACED, rank=10)
def held(state: Simulation, history: PodHistory) -> Steps:
    node, pod = history.node, history.pod
    if node is None or history.is_daemon or pod.mirror or timers_on(history):
        return
    for taint in sorted(node.scheduling_taints, key=lambda taint: taint.effect):
        kind, match = state.taints.class_of(taint), first_match(pod.spec.tolerations, taint)
        if match is None:
            continue
        added = added_at(node, taint)
        evidence = timeline((added, f"the node is tainted {taint}"), (history.bound_at, f"scheduled to {node.name}"))
        if kind is TaintClass.DEAD and taint.effect == NO_EXECUTE and state.taints.is_dead(node):
            yield Diagnosis(
                code="held-on-dead-node",
                severity="error",
                subject=history.subject,
                message=(
                    f"Never evicted from the dead node {node.name}, and so never replaced: "
                    f"{_describe(match)} matches {taint} with no tolerationSeconds."
                ),
                evidence=evidence,
                remedy=_limit(history.owner) if match.key else narrow(history.owner, "then delete this pod"),
            )
            yield UpstreamCause(node.ref)
            return
        arrived_since = not (added and history.bound_at) or history.bound_at >= added
        if kind in (TaintClass.DRAINING, TaintClass.PRESSURE) and taint.effect in (NO_SCHEDULE, NO_EXECUTE):
            if kind is TaintClass.PRESSURE and pod.ready:
                continue
            yield Diagnosis(
                code="held-on-draining-node",
                severity="error" if arrived_since else "warning",
                subject=history.subject,
                message=(
                    f"Nothing keeps it off {node.name}, which is meant to take no pods: {_describe(match)} matches "
                    f"{taint}. So each replacement can land on the same node, and a drain may never end."
                ),
                evidence=evidence,
                remedy=narrow(history.owner, "then drain again"),
            )
            return


@cause("placed-too-early", about=About.MISPLACED, rank=40)
def too_early(state: Simulation, history: PodHistory) -> Steps:
    """A start-up taint holds pods back until the node can serve them, unless they tolerate it."""
    node, workload = history.node, history.workload
    if (
        not (node and workload)
        or history.pod.ready
        or history.is_daemon
        or history.pod.spec.host_network
        or state.taints.is_dead(node)
    ):
        return
    if state.agents.starts_nodes(workload, node.taints):
        return
    for taint in node.taints:
        match = first_match(history.pod.spec.tolerations, taint)
        if (
            match
            and match.toleration_seconds is None
            and state.taints.class_of(taint) in (TaintClass.STARTING, TaintClass.DEAD)
        ):
            yield Diagnosis(
                code="placed-too-early",
                severity="error",
                certainty="inferred",
                subject=history.subject,
                message=f"It was let onto {node.name} before that could serve it: {_describe(match)} matches {taint}.",
                remedy=narrow(history.owner, "then delete this pod"),
            )
            yield UpstreamCause(node.ref)
            return


@cause("on-dead-node", about=About.MISPLACED, rank=30)
def on_dead_node(state: Simulation, history: PodHistory) -> Steps:
    """No timer runs: it is a DaemonSet's or static pod, or the node has no NoExecute taint."""
    if history.node and state.taints.is_dead(history.node):
        if history.is_daemon or history.pod.mirror:
            why = "It belongs to its node, so it is never evicted for that."
        else:
            why = "The node has no NoExecute taint: the controller holds that back while many nodes are down."
        yield UpstreamCause(history.node.ref)
        yield Diagnosis(
            code="on-dead-node",
            severity="warning",
            subject=history.subject,
            message=f"It is on {history.node.name}, which is down. {why}",
            remedy=fix_first(history.subject, history.node.ref),
        )


def narrow(owner: str, then: str) -> Remedy:
    return Remedy("narrow-toleration", owner, f"Replace that toleration with the few keys that it needs, {then}.")


def _limit(owner: str) -> Remedy:
    return Remedy("narrow-toleration", owner, "Give that toleration tolerationSeconds, then delete this pod.")


def _describe(toleration: Toleration) -> str:
    return f"its {'' if toleration.key else 'keyless '}toleration {toleration}"
