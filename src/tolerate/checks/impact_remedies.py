"""The cure for a workload that a change hurts. A toleration is the right one less often than it seems."""

from collections.abc import Iterable

from tolerate.kube.taints import PREFER_NO_SCHEDULE, Taint
from tolerate.kube.wording import some
from tolerate.platforms.karpenter import avoids_node_pools
from tolerate.platforms.locks import argument
from tolerate.results.commands import Operand, command, option
from tolerate.results.findings import Remedy
from tolerate.simulate.impact import WorkloadImpact
from tolerate.simulate.simulation import Simulation

# For a workload that a change of pools strands, by the rule that keeps it off the nodes that are left.
_BY_RULE = {
    "node-selector": ("change-selector", "Change its node selector, {}, or give a new pool that label."),
    "node-affinity": ("change-selector", "Change its node affinity, {}, or give a new pool such labels."),
    "node-name": ("change-selector", "Take the nodeName {} out of its template."),
    "deleted-claim": (
        "review",
        "Its claim {} goes with the last pod that uses it. Save the data, and make a new claim.",
    ),
    "volume": ("add-nodes", "Let a pool launch in the zone of its claim {}: a volume cannot move."),
    "pod-affinity": ("add-nodes", "Give the pods that it must run beside a place first, in the same {}."),
    "pod-anti-affinity": ("add-nodes", "Give it nodes with more values of {}, or make its anti-affinity preferred."),
    "spread": ("add-nodes", "Give it nodes with each value of {}, or make its spread ScheduleAnyway."),
    "resource": ("add-nodes", "Give it nodes with enough {}."),
}


def tolerate_remedy(ref: str, taints: Iterable[Taint]) -> Remedy:
    barring = [taint for taint in taints if taint.effect != PREFER_NO_SCHEDULE]
    fix = command("tolerate", "fix", *(Operand(argument(taint)) for taint in barring), *option("--only", ref))
    return Remedy("tolerate", ref, f"Tolerate {some(barring)}.", fix)


def remedy_for(after: Simulation, impact: WorkloadImpact) -> Remedy:
    change, ref = after.change, str(impact.workload.ref)
    if impact.held_up_by and not impact.failures:
        return Remedy("review", ref, f"Get {impact.held_up_by} ready first.")
    if impact.pool_taints_to_tolerate and not any(map(after.taints.is_transient, impact.pool_taints_to_tolerate)):
        cure = tolerate_remedy(ref, impact.pool_taints_to_tolerate)
        text = f"Give it an untainted pool; tolerate {some(impact.pool_taints_to_tolerate)} only if it belongs there."
        return cure if impact.role else Remedy("add-nodes", ref, text, cure.command)
    if impact.loops and (impact.role is None or not change.taints):
        return Remedy("narrow-toleration", ref, "Remove or narrow its timed toleration, or make it permanent.")
    if (change.removed or change.added) and not (
        impact.needs_toleration or impact.loops or impact.workload.is_daemon_set
    ):
        return _for_pools(after, impact, ref)
    if not impact.workload.is_daemon_set and any(map(after.taints.is_transient, change.taints)):
        return Remedy("add-nodes", ref, "Give it other nodes: this taint marks a node as unfit for pods.")
    cure = tolerate_remedy(ref, change.taints)
    text = "Give it other nodes; tolerate the taint only if it belongs on these."
    return cure if impact.role else Remedy("add-nodes", ref, text, cure.command)


def _for_pools(after: Simulation, impact: WorkloadImpact, ref: str) -> Remedy:
    if impact.never_replaced:
        return Remedy("review", ref, "Let it finish before the drain, or start it again afterwards.")
    if avoids_node_pools(impact.workload.template.spec):
        return Remedy("add-nodes", ref, "Keep nodes that Karpenter does not manage: it may run on no others.")
    # What keeps it off the new pools matters more than what keeps it off the nodes that stay.
    ranked = sorted(impact.failures.items(), key=lambda item: (not item[1] & after.index.elastic, -item[1].bit_count()))
    for failure, _ in ranked:
        if failure.rule in _BY_RULE:
            action, text = _BY_RULE[failure.rule]
            return Remedy(action, ref, text.format(failure.what))
    return Remedy("add-nodes", ref, "Keep or add nodes that suit it before the old ones go.")
