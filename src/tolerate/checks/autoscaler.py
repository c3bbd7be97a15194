"""Why no node comes for a pending pod: the autoscaler is down, waits for itself, or has no pool for it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from tolerate.checks.deadlocks import autoscaler_deadlocks
from tolerate.checks.near_misses import near_miss
from tolerate.checks.obstacles import SELECTING, Obstacles, lacks_device
from tolerate.checks.remedies import may_tolerate, tolerate
from tolerate.cluster.events import latest
from tolerate.cluster.pod_history import PodHistory
from tolerate.kube.errors import InputError
from tolerate.kube.messages import understood
from tolerate.kube.pods import PodSpec
from tolerate.kube.taints import NO_SCHEDULE, Taint
from tolerate.kube.wording import some
from tolerate.kube.workloads import Workload
from tolerate.platforms.catalogue import TaintClass
from tolerate.platforms.karpenter import NodePool, avoids_node_pools, pool_of
from tolerate.platforms.pool_nodes import nodes_of
from tolerate.platforms.roles import AUTOSCALER, CLUSTER_DNS
from tolerate.results.diagnoses import Diagnosis, Step, Steps, UpstreamCause
from tolerate.results.findings import Remedy
from tolerate.scheduler.matching import barring
from tolerate.scheduler.nodeindex import NodeIndex
from tolerate.simulate.simulation import Simulation

_GROUP_TAINT = re.compile(r"had (?:untolerated )?taint \{([^:}]+): ?([^}]*)\}")


def in_light_of(state: Simulation, history: PodHistory, obstacles: Obstacles, steps: list[Step]) -> Steps:
    """`steps` explain a pending pod by the nodes that exist. Nodes that could exist may change the answer."""
    workload, nearest, spec = state.snapshot.workload_of(history.pod), obstacles.nearest, history.pod.spec
    role = state.roles.get(workload.ref)
    leads = [step for step in steps if isinstance(step, UpstreamCause)]
    pools = _pools_for(state, spec)
    welcoming = [pool for pool in pools if not barring(spec.tolerations, pool.spec.template.spec.taints)]
    set_aside = not leads and any(not state.taints.is_transient(taint) for taint in nearest.taints)
    meant = any((miss := near_miss(state, spec.tolerations, taint)) and miss.slip for taint in nearest.taints)
    if history.is_daemon or not nearest.failures:
        yield from steps
    elif set_aside and welcoming and role is None and not meant:
        yield from down(state, history)
        yield _not_launched(history, welcoming[0], "the nodes that exist are set aside for others")
    elif any(isinstance(step, Diagnosis) and step.remedy.action == "tolerate" for step in steps):
        yield from steps
        if role is CLUSTER_DNS:
            yield from autoscaler_deadlocks(state)
    elif role is AUTOSCALER and state.is_down(workload):
        yield from leads
        yield _stranded(history, obstacles)
    elif welcoming and not leads and (unmet := nearest.having(*SELECTING)):
        yield from down(state, history)
        yield _not_launched(history, welcoming[0], f"no node is what it asks for ({some(unmet)})")
    else:
        absent = not leads and any(
            lacks_device(state, state.index.all, str(m.what)) for m in nearest.having("resource")
        )
        unheard_of = bool(nearest.having(*SELECTING)) or absent
        if (unheard_of or set_aside) and (tainted := list(_pool_is_tainted(state, history, workload, pools))):
            yield from tainted
            return
        if pools or not unheard_of:
            yield from down(state, history)
        yield from steps


def _not_launched(history: PodHistory, pool: NodePool, why: str) -> Diagnosis:
    limits = ", ".join(f"{resource} {amount}" for resource, amount in pool.spec.limits.items())
    return Diagnosis(
        code="pending-on-launch",
        severity="error",
        certainty="inferred",
        subject=history.subject,
        message=f"Pending: {why}, and {pool.ref} has not launched one for it.",
        evidence=(f"its limits are {limits}",) if limits else (),
        remedy=Remedy("add-nodes", str(pool.ref), "Check that Karpenter runs, and the pool's limits and Events."),
    )


def down(state: Simulation, history: PodHistory) -> Iterator[UpstreamCause]:
    for scaler in state.agents.with_role(AUTOSCALER):
        if scaler is not history.workload and state.is_down(scaler):
            yield UpstreamCause(scaler.ref)


def _stranded(history: PodHistory, obstacles: Obstacles) -> Diagnosis:
    spec = history.pod.spec
    own = f" It refuses the nodes that it launched, by its node affinity ({spec.node_affinity})."
    return Diagnosis(
        code="autoscaler-stranded",
        severity="error",
        subject=history.subject,
        message=(
            f"The autoscaler is pending ({some(obstacles.nearest.failures)}), "
            f"and nothing else launches a node for it.{own if avoids_node_pools(spec) else ''}"
        ),
        remedy=Remedy(
            "add-nodes",
            history.owner,
            "Restore or scale up, by hand, a node group that it does not manage; or run it on Fargate.",
        ),
    )


def _pools_for(state: Simulation, spec: PodSpec) -> list[NodePool]:
    """Those that could launch a node with the labels that it asks for."""
    return [pool for pool, nodes in _launchable(state) if nodes.selected(spec)]


@lru_cache(maxsize=1)
def _launchable(state: Simulation) -> list[tuple[NodePool, NodeIndex]]:
    found = []
    for pool in state.snapshot.all(NodePool):
        # A pool whose requirements contradict each other launches nothing.
        with suppress(InputError):
            found.append((pool, NodeIndex(nodes_of(pool_of(pool), state.snapshot))))
    return found


def _pool_is_tainted(
    state: Simulation, history: PodHistory, workload: Workload, pools: list[NodePool]
) -> Iterator[Diagnosis]:
    """No node of the kind that it asks for exists, and a pool that could make one has taints."""
    spec = history.pod.spec
    offers = {f"NodePool {pool.name}": list(pool.spec.template.spec.taints) for pool in pools}
    # Cluster Autoscaler names only a node group's first obstacle, and taints come before selectors.
    refusal = latest(history.events, "NotTriggerScaleUp")
    for key, value in _GROUP_TAINT.findall(understood(refusal.message)) if refusal else ():
        asked = {word for requirement in spec.node_requirements for word in (requirement.key, *requirement.values)}
        asked.update(state.scheduler.capacity.asked(history.pod))
        if {key, value} & asked - {"true", ""}:
            offers["a node group at zero"] = [Taint(key, value, NO_SCHEDULE)]
    barred = {name: barring(spec.tolerations, taints) for name, taints in offers.items()}
    if not barred or not all(barred.values()):
        return
    name, taints = min(barred.items(), key=lambda offer: len(offer[1]))
    if any(state.taints.is_transient(taint) for taint in taints):
        starting = [taint for taint in taints if state.taints.class_of(taint) is TaintClass.STARTING] or taints
        remedy = Remedy("change-pool", name, f"List {some(starting)} under the pool's startupTaints, not its taints.")
    elif all(may_tolerate(state, workload, spec, taint) for taint in taints):
        remedy = tolerate(state, workload, taints)
    else:
        return
    misses = [miss for taint in taints if (miss := near_miss(state, spec.tolerations, taint))]
    yield Diagnosis(
        code="pending-on-pool-taint",
        severity="error",
        certainty="inferred",
        subject=history.subject,
        message=(
            f"Pending: only {name} could make a node for it, and will not, since it does not tolerate {some(taints)}."
        ),
        evidence=tuple(miss.text for miss in misses),
        remedy=remedy,
    )
