"""The cure for a workload that a scenario hurts. A toleration is the right one less often than it seems."""

from collections.abc import Iterable

from tolerate.analysis.impact.fate import Fate
from tolerate.analysis.impact.forecast import Forecast
from tolerate.analysis.roles import is_karpenter
from tolerate.analysis.tolerations import is_transient
from tolerate.model.commands import Operand, command, option
from tolerate.model.findings import Remedy
from tolerate.model.taints import PREFER_NO_SCHEDULE, Taint
from tolerate.model.wording import some

# For a workload that a change of pools strands, by the rule that keeps it off the nodes that are left.
_BY_RULE = {
    "node-selector": ("change-selector", "Change its node selector, {}, or give a new pool that label."),
    "node-affinity": ("change-selector", "Change its node affinity, {}, or give a new pool such labels."),
    "node-name": ("change-selector", "Take the nodeName {} out of its template."),
    "volume": ("add-nodes", "Let a pool launch in the zone of its claim {}: a volume cannot move."),
    "pod-affinity": ("add-nodes", "Give the pods that it must run beside a place first, in the same {}."),
    "pod-anti-affinity": ("add-nodes", "Give it nodes with more values of {}, or make its anti-affinity preferred."),
    "spread": ("add-nodes", "Give it nodes with each value of {}, or make its spread ScheduleAnyway."),
    "resource": ("add-nodes", "Give it nodes with enough {}."),
}


def tolerate_remedy(ref: str, taints: Iterable[Taint]) -> Remedy:
    barring = [taint for taint in taints if taint.effect != PREFER_NO_SCHEDULE]
    fix = command("tolerate", "fix", *(Operand(taint.argument) for taint in barring), *option("--only", ref))
    return Remedy("tolerate", ref, f"Tolerate {some(barring)}.", fix)


def remedy_for(forecast: Forecast, fate: Fate) -> Remedy:
    scenario, ref = forecast.scenario, str(fate.workload.ref)
    if fate.held_up_by and not fate.misfits:
        return Remedy("review", ref, f"Get {fate.held_up_by} ready first.")
    if fate.pool_cure and not any(map(is_transient, fate.pool_cure)):
        cure = tolerate_remedy(ref, fate.pool_cure)
        text = f"Give it an untainted pool; tolerate {some(fate.pool_cure)} only if it belongs there."
        return cure if fate.role else Remedy("add-nodes", ref, text, cure.command)
    if fate.loops and (fate.role is None or not scenario.taints):
        return Remedy("narrow-toleration", ref, "Remove or narrow its timed toleration, or make it permanent.")
    if (scenario.removed or scenario.added) and not (fate.cornered or fate.loops or fate.workload.is_daemon_set):
        return _for_pools(forecast, fate, ref)
    if not fate.workload.is_daemon_set and any(map(is_transient, scenario.taints)):
        return Remedy("add-nodes", ref, "Give it other nodes: this taint marks a node as unfit for pods.")
    cure = tolerate_remedy(ref, scenario.taints)
    text = "Give it other nodes; tolerate the taint only if it belongs on these."
    return cure if fate.role else Remedy("add-nodes", ref, text, cure.command)


def _for_pools(forecast: Forecast, fate: Fate, ref: str) -> Remedy:
    if fate.never_replaced:
        return Remedy("review", ref, "Let it finish before the drain, or start it again afterwards.")
    if is_karpenter(fate.workload.template.spec):
        return Remedy("add-nodes", ref, "Keep nodes that Karpenter does not manage: it may run on no others.")
    # What keeps it off the new pools matters more than what keeps it off the nodes that stay.
    ranked = sorted(fate.misfits.items(), key=lambda item: (not item[1] & forecast.index.elastic, -item[1].bit_count()))
    for misfit, _ in ranked:
        if misfit.rule in _BY_RULE:
            action, text = _BY_RULE[misfit.rule]
            return Remedy(action, ref, text.format(misfit.what))
    return Remedy("add-nodes", ref, "Keep or add nodes that suit it before the old ones go.")
