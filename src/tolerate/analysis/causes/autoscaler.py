"""Why no node comes for a pending pod: the autoscaler is down, waits for itself, or has no pool for it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from tolerate.analysis.causes.case import Case, Lead, Steps
from tolerate.analysis.causes.cures import may_tolerate, tolerate
from tolerate.analysis.causes.deadlocks import autoscaler_deadlocks
from tolerate.analysis.causes.duties import doing, duty_of
from tolerate.analysis.causes.evidence import latest
from tolerate.analysis.causes.lives import Life
from tolerate.analysis.causes.near_misses import near_miss
from tolerate.analysis.causes.obstacles import SELECTING, Obstacles, lacks_device
from tolerate.analysis.causes.taint_kinds import kind_of, passes
from tolerate.analysis.impact.pool_nodes import nodes_of
from tolerate.analysis.roles import AUTOSCALER, CLUSTER_DNS, is_karpenter
from tolerate.model.diagnoses import Diagnosis
from tolerate.model.errors import InputError
from tolerate.model.findings import Remedy
from tolerate.model.karpenter import NodePool
from tolerate.model.messages import understood
from tolerate.model.pods import PodSpec
from tolerate.model.taints import NO_SCHEDULE, Taint
from tolerate.model.wording import some
from tolerate.model.workloads import Workload
from tolerate.rules.matching import barring
from tolerate.rules.node_pools import pool_of
from tolerate.rules.nodeindex import NodeIndex

_GROUP_TAINT = re.compile(r"had (?:untolerated )?taint \{([^:}]+): ?([^}]*)\}")


def in_light_of(case: Case, life: Life, obstacles: Obstacles, steps: list[Diagnosis | Lead]) -> Steps:
    """`steps` explain a pending pod by the nodes that exist. Nodes that could exist may change the answer."""
    workload, nearest, spec = case.workload_of(life.pod), obstacles.nearest, life.pod.spec
    duty = duty_of(case, workload)
    leads = [step for step in steps if isinstance(step, Lead)]
    pools = _pools_for(case, spec)
    welcoming = [pool for pool in pools if not barring(spec.tolerations, pool.spec.template.spec.taints)]
    set_aside = not leads and any(not passes(case, taint) for taint in nearest.taints)
    meant = any((miss := near_miss(case, spec.tolerations, taint)) and miss.slip for taint in nearest.taints)
    if life.is_daemon or not nearest.misfits:
        yield from steps
    elif set_aside and welcoming and duty is None and not meant:
        yield from down(case, life)
        yield _not_launched(life, welcoming[0], "the nodes that exist are set aside for others")
    elif any(isinstance(step, Diagnosis) and step.remedy.action == "tolerate" for step in steps):
        yield from steps
        if duty is CLUSTER_DNS:
            yield from autoscaler_deadlocks(case)
    elif duty is AUTOSCALER and case.is_down(workload):
        yield from leads
        yield _stranded(life, obstacles)
    elif welcoming and not leads and (unmet := nearest.having(*SELECTING)):
        yield from down(case, life)
        yield _not_launched(life, welcoming[0], f"no node is what it asks for ({some(unmet)})")
    else:
        absent = not leads and any(lacks_device(case, case.index.all, str(m.what)) for m in nearest.having("resource"))
        unheard_of = bool(nearest.having(*SELECTING)) or absent
        if (unheard_of or set_aside) and (tainted := list(_pool_is_tainted(case, life, workload, pools))):
            yield from tainted
            return
        if pools or not unheard_of:
            yield from down(case, life)
        yield from steps


def _not_launched(life: Life, pool: NodePool, why: str) -> Diagnosis:
    limits = ", ".join(f"{resource} {amount}" for resource, amount in pool.spec.limits.items())
    return Diagnosis(
        code="pending-on-launch",
        severity="error",
        certainty="inferred",
        subject=life.subject,
        message=f"Pending: {why}, and {pool.ref} has not launched one for it.",
        evidence=(f"its limits are {limits}",) if limits else (),
        remedy=Remedy("add-nodes", str(pool.ref), "Check that Karpenter runs, and the pool's limits and Events."),
    )


def down(case: Case, life: Life) -> Iterator[Lead]:
    for scaler in doing(case, AUTOSCALER):
        if scaler is not life.workload and case.is_down(scaler):
            yield Lead(scaler.ref)


def _stranded(life: Life, obstacles: Obstacles) -> Diagnosis:
    spec = life.pod.spec
    own = f" It refuses the nodes that it launched, by its node affinity ({spec.node_affinity})."
    return Diagnosis(
        code="autoscaler-stranded",
        severity="error",
        subject=life.subject,
        message=(
            f"The autoscaler is pending ({some(obstacles.nearest.misfits)}), "
            f"and nothing else launches a node for it.{own if is_karpenter(spec) else ''}"
        ),
        remedy=Remedy(
            "add-nodes",
            life.owner,
            "Restore or scale up, by hand, a node group that it does not manage; or run it on Fargate.",
        ),
    )


def _pools_for(case: Case, spec: PodSpec) -> list[NodePool]:
    """Those that could launch a node with the labels that it asks for."""
    return [pool for pool, nodes in _launchable(case) if nodes.selected(spec)]


@lru_cache(maxsize=1)
def _launchable(case: Case) -> list[tuple[NodePool, NodeIndex]]:
    found = []
    for pool in case.snapshot.all(NodePool):
        # A pool whose requirements contradict each other launches nothing.
        with suppress(InputError):
            found.append((pool, NodeIndex(nodes_of(pool_of(pool), case.snapshot))))
    return found


def _pool_is_tainted(case: Case, life: Life, workload: Workload, pools: list[NodePool]) -> Iterator[Diagnosis]:
    """No node of the kind that it asks for exists, and a pool that could make one has taints."""
    spec = life.pod.spec
    offers = {f"NodePool {pool.name}": list(pool.spec.template.spec.taints) for pool in pools}
    # Cluster Autoscaler names only a node group's first obstacle, and taints come before selectors.
    refusal = latest(life.events, "NotTriggerScaleUp")
    for key, value in _GROUP_TAINT.findall(understood(refusal.message)) if refusal else ():
        asked = {word for wish in spec.wishes for word in (wish.key, *wish.values)}
        asked.update(case.scheduler.capacity.asked(life.pod))
        if {key, value} & asked - {"true", ""}:
            offers["a node group at zero"] = [Taint(key, value, NO_SCHEDULE)]
    barred = {name: barring(spec.tolerations, taints) for name, taints in offers.items()}
    if not barred or not all(barred.values()):
        return
    name, taints = min(barred.items(), key=lambda offer: len(offer[1]))
    if any(passes(case, taint) for taint in taints):
        starting = [taint for taint in taints if kind_of(case, taint) == "starting"] or taints
        remedy = Remedy("change-pool", name, f"List {some(starting)} under the pool's startupTaints, not its taints.")
    elif all(may_tolerate(case, workload, spec, taint) for taint in taints):
        remedy = tolerate(case, workload, taints)
    else:
        return
    misses = [miss for taint in taints if (miss := near_miss(case, spec.tolerations, taint))]
    yield Diagnosis(
        code="pending-on-pool-taint",
        severity="error",
        certainty="inferred",
        subject=life.subject,
        message=(
            f"Pending: only {name} could make a node for it, and will not, since it does not tolerate {some(taints)}."
        ),
        evidence=tuple(miss.text for miss in misses),
        remedy=remedy,
    )
