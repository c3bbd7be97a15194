"""What keeps a drain or a roll from finishing, and the cure."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from tolerate.checks.drained_pods import awaited_by_others
from tolerate.checks.registry import On, check
from tolerate.cluster.services import EVICT
from tolerate.kube.base import DO_NOT_DISRUPT, Ref
from tolerate.kube.controllers import PodDisruptionBudget
from tolerate.kube.pods import Pod
from tolerate.kube.wording import count, some
from tolerate.platforms.catalogue import upgrade_of
from tolerate.platforms.karpenter import forbids_disruption
from tolerate.platforms.pools import LAUNCHER
from tolerate.results.findings import Action, Finding, Remedy
from tolerate.results.impacts import Blocker, DrainResult
from tolerate.scheduler.budgets import Refusal, lacking_scale
from tolerate.simulate.admission import REPAIR_WEBHOOK
from tolerate.simulate.change import Roll
from tolerate.simulate.drain import Blocked, Hold
from tolerate.simulate.simulation import Simulation


class Obstacle(NamedTuple):
    subject: Ref
    reason: str
    cure: str
    action: Action = "relax-budget"


def drain_result(after: Simulation) -> DrainResult | None:
    if not after.change.cordoned:
        return None
    outlook, snapshot = after.forecast.outlook, after.before.snapshot
    blockers = []
    for each in outlook.run.blocked:
        subject, reason, cure, _ = obstacle(after, each)
        by = DO_NOT_DISRUPT if each.cause is Hold.ANNOTATION else str(subject)
        blockers.append(Blocker(str(each.pod.ref), each.node, reason, by, cure))
    certain = any(each.cause is not Refusal.NOT_OBSERVED for each in outlook.run.blocked)
    budgeted = (each for each in outlook.run.impacts.values() if after.before.budgets_of(each.workload))
    unknown = not snapshot.saw(PodDisruptionBudget) or not snapshot.saw(Pod) or any(each.doubts for each in budgeted)
    unknown |= bool(awaited_by_others(after))
    undecided = outlook.may_finish if certain else bool(blockers or outlook.may_block or unknown)
    wave = outlook.run.stalled_wave
    surge = after.forecast.least_surge if wave else None
    return DrainResult(None if undecided else not certain, tuple(sorted(blockers, key=_place)), wave, surge)


def _place(blocker: Blocker) -> tuple[str, str]:
    return blocker.node, blocker.pod


@check("budget-blocks-drain", "drain-blocked", reads=(PodDisruptionBudget,), on=On.NODES, rank=9)
def blocked_drains(after: Simulation) -> Iterator[Finding]:
    """A drain is about nodes, so a blocker counts whatever its namespace."""
    by_obstacle = defaultdict(list)
    for each in after.forecast.outlook.run.blocked:
        by_obstacle[obstacle(after, each)].append(each)
    for (subject, reason, cure, action), blocked in by_obstacle.items():
        if blocked[0].cause is Refusal.NOT_OBSERVED:
            after.note_unseen(f"{subject}: {reason}")
            continue
        nodes, verb = (
            sorted({each.node for each in blocked}),
            "roll" if blocked[0].node in after.change.roll.nodes else "drain",
        )
        yield Finding(
            code="budget-blocks-drain" if blocked[0].budgets else "drain-blocked",
            severity="error",
            subject=str(subject),
            message=f"It will block the {verb} of {some(nodes)}: {reason}.{_by_platform(after, nodes[0])}",
            evidence=(f"holds {some([each.pod.ref for each in blocked])}",),
            remedy=Remedy(action, str(subject), cure),
        )


@check("roll-stalls", on=On.NODES, rank=8)
def stalled_roll(after: Simulation) -> Iterator[Finding]:
    run, roll = after.forecast.outlook.run, after.change.roll
    if run.stalled_wave and run.blocked[0].cause is not Refusal.NOT_OBSERVED:
        node, waves = Ref("Node", "", run.blocked[0].node), -(-len(roll.nodes) // (roll.surge + roll.max_unavailable))
        remedy = Remedy("review", str(node), "No surge gets through: clear its blockers first.")
        if surge := after.forecast.least_surge:
            again = replace(after.change, roll=Roll(roll.nodes, surge)).command("check")
            remedy = Remedy(
                "add-nodes", str(node), f"It gets through with a surge of {surge} and none unavailable.", again
            )
        message = f"The roll stalls here, in wave {run.stalled_wave} of {waves}."
        yield Finding(code="roll-stalls", severity="error", subject=str(node), message=message, remedy=remedy)


def _by_platform(after: Simulation, name: str) -> str:
    node = after.before.node(name)
    upgrade = node and name not in after.change.drained and upgrade_of(node.labels)
    return f" {upgrade.when_blocked}" if upgrade else ""


def obstacle(after: Simulation, blocked: Blocked) -> Obstacle:
    pod, budgets = blocked.pod, [each.budget for each in blocked.budgets]
    match blocked.cause:
        case Hold.ANNOTATION:
            cure = "Wait for its work to end, or remove the annotation."
            subject = pod.ref if forbids_disruption(pod, after.before.snapshot.now) else Ref("Node", "", blocked.node)
            return Obstacle(subject, f"it is annotated {DO_NOT_DISRUPT}, which {LAUNCHER} heeds", cure, "review")
        case Hold.NODE_DOWN:
            reason = "it is down, so its evicted pods stay Terminating and the drain waits for them"
            cure = "Once it is surely off, delete the node, or drain with --skip-wait-for-delete-timeout."
            return Obstacle(Ref("Node", "", blocked.node), reason, cure, "repair-node")
        case Hold.TERMINATING:
            reason = "it is Terminating past its grace period, and the drain waits for it"
            return Obstacle(
                pod.ref, reason, "Check its finalizers, or drain with --skip-wait-for-delete-timeout.", "review"
            )
        case Hold.WEBHOOK:
            hook = after.before.services.surely_refusing(pod, *EVICT) or after.before.services.keeping(pod)
            assert hook
            reason = f"its webhook {hook.webhook.name} is down, and fails the eviction or deletion of pods"
            return Obstacle(hook.configuration.ref, reason, REPAIR_WEBHOOK, "review")
        case Refusal.TWO_BUDGETS:
            reason = f"{budgets[0].ref} covers the same pods, and a pod under two budgets cannot be evicted"
            return Obstacle(budgets[1].ref, reason, "Delete one of the two, or narrow its selector.")
        case Refusal.NOT_OBSERVED:
            reason = "its status is behind its spec, and evictions are refused until the controller catches up"
            return Obstacle(budgets[0].ref, reason, "Ask again, and check that kube-controller-manager runs.", "review")
    return _allows_none(after, blocked)


def _allows_none(after: Simulation, blocked: Blocked) -> Obstacle:
    covered, healthy = blocked.budgets[0], blocked.healthy
    ref, spec, workloads = covered.budget.ref, covered.budget.spec, covered.workloads
    if spec.min_available is None and spec.max_unavailable is None:
        reason = "it has neither minAvailable nor maxUnavailable, so it allows no eviction"
        return Obstacle(ref, reason, "Give it one of the two, or delete it.")
    if covered.fault or not covered.expected:
        lacking = some([each.ref for each in lacking_scale(workloads) or workloads])
        reason = f"it is relative to a number of replicas, which {lacking} lacks, so it allows no eviction"
        return Obstacle(ref, reason, "Give it a whole number as minAvailable, or delete it for the drain.")
    needs = f"it needs {count(covered.desired, 'ready pod')}"
    if stranded := [each.ref for each in workloads if after.impacts[each.ref].stranded]:
        cure = "Give the replacements a place first. Loosening the budget would only let the outage happen."
        reason = f"{needs}, and has none to spare while a pod of {some(stranded)} has no replacement"
        return Obstacle(ref, reason, cure, "add-nodes")
    workload = after.before.snapshot.workload_of(blocked.pod)
    if healthy < covered.healthy and covered not in after.forecast.setup.new_pod(workload, blocked.pod).budgets:
        reason = f"{needs}, and counts no replacement: it selects a label that the template of {workload.ref} lacks"
        return Obstacle(ref, reason, "Select the template's labels, or label each replacement as it comes.")
    if not blocked.pod.ready:
        cure = "Repair the pod, or give the budget unhealthyPodEvictionPolicy: AlwaysAllow."
        return Obstacle(ref, f"{needs} and has {healthy}, so it holds even a pod that is not ready", cure)
    cure = "Add a replica" if healthy >= len(covered.pods) else "Repair the pods that are not ready"
    cure += ", or loosen the budget for now."
    if spec.max_unavailable in (0, "0%") or spec.min_available == "100%":
        cure = "Let it allow one pod to be unavailable: no number of replicas helps."
    return Obstacle(ref, f"{needs} and has {healthy}, so it allows no eviction", cure)
