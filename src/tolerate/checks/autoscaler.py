"""Why no node comes for a pending pod: the autoscaler is down, waits for itself, or has no pool for it."""

import re
from collections.abc import Iterator
from contextlib import suppress

from tolerate.checks.near_misses import near_miss
from tolerate.checks.obstacles import SELECTING, Obstacles, lacks_device
from tolerate.checks.registry import About, On, cause, check
from tolerate.checks.remedies import may_tolerate, tolerate
from tolerate.cluster.events import latest
from tolerate.cluster.pod_history import PodHistory
from tolerate.cluster.services import uses_cluster_dns
from tolerate.cluster.state import per_state
from tolerate.kube.errors import InputError
from tolerate.kube.messages import understood
from tolerate.kube.pods import Pod
from tolerate.kube.taints import NO_SCHEDULE, Taint
from tolerate.kube.wording import some
from tolerate.kube.workloads import Workload
from tolerate.platforms.catalogue import Provides, TaintClass
from tolerate.platforms.pool_nodes import nodes_of
from tolerate.platforms.pools import FIXED_NODES, LAUNCHER, Pool, avoids_node_pools
from tolerate.platforms.roles import AUTOSCALER, CLUSTER_DNS
from tolerate.results.findings import Diagnosis, Finding, Remedy, Step, Steps, UpstreamCause
from tolerate.scheduler.matching import barring
from tolerate.scheduler.nodeindex import NodeIndex
from tolerate.simulate.simulation import Simulation

_GROUP_TAINT = re.compile(r"had (?:untolerated )?taint \{([^:}]+): ?([^}]*)\}")


def with_autoscaling(state: Simulation, history: PodHistory, obstacles: Obstacles, steps: list[Step]) -> Steps:
    """`steps` explain a pending pod by the nodes that exist. Nodes that could exist may change the answer."""
    workload, nearest, spec = state.snapshot.workload_of(history.pod), obstacles.nearest, history.pod.spec
    role = state.roles.get(workload.ref)
    upstreams = [step for step in steps if isinstance(step, UpstreamCause)]
    pools = [pool for pool, nodes in _launchable(state) if nodes.selected(spec)]
    tolerated_pools = [pool for pool in pools if not barring(spec.tolerations, pool.taints)]
    set_aside = not upstreams and any(not state.taints.is_transient(taint) for taint in nearest.taints)
    meant = any((miss := near_miss(state, spec.tolerations, taint)) and miss.slip for taint in nearest.taints)
    if history.is_daemon or not nearest.failures:
        yield from steps
    elif set_aside and tolerated_pools and role is None and not meant:
        yield from autoscalers_down(state, history)
        yield _not_launched(history, tolerated_pools[0], "the nodes that exist are set aside for others")
    elif any(isinstance(step, Diagnosis) and step.remedy.action == "tolerate" for step in steps):
        yield from steps
        if role is CLUSTER_DNS:
            yield from _autoscaler_deadlocks(state)
    elif role is AUTOSCALER and state.awaits_node(workload):
        yield from upstreams
        yield _stranded(history, obstacles)
    elif tolerated_pools and not upstreams and (unmet := nearest.having(*SELECTING)):
        yield from autoscalers_down(state, history)
        yield _not_launched(history, tolerated_pools[0], f"no node is what it asks for ({some(unmet)})")
    else:
        absent = not upstreams and any(
            lacks_device(state, state.index.all, str(m.what)) for m in nearest.having("resource")
        )
        unheard_of = bool(nearest.having(*SELECTING)) or absent
        if (unheard_of or set_aside) and (tainted := list(_pool_is_tainted(state, history, workload, pools))):
            yield from tainted
            return
        if pools or not unheard_of:
            yield from autoscalers_down(state, history)
        yield from steps


def _not_launched(history: PodHistory, pool: Pool, why: str) -> Diagnosis:
    limits = ", ".join(f"{resource} {amount}" for resource, amount in pool.limits.items())
    return Diagnosis(
        code="pending-on-launch",
        severity="error",
        certainty="inferred",
        subject=history.subject,
        message=f"Pending: {why}, and {pool.ref} has not launched one for it.",
        evidence=(f"its limits are {limits}",) if limits else (),
        remedy=Remedy("add-nodes", pool.ref, f"Check that {LAUNCHER} runs, and the pool's limits and Events."),
    )


def autoscalers_down(state: Simulation, history: PodHistory) -> Iterator[UpstreamCause]:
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
        remedy=Remedy("add-nodes", history.owner, f"By hand, restore nodes that it does not manage: {FIXED_NODES}."),
    )


@per_state
def _launchable(state: Simulation) -> list[tuple[Pool, NodeIndex]]:
    found = []
    for pool in state.pools:
        # A pool whose requirements contradict each other launches nothing.
        with suppress(InputError):
            found.append((pool, NodeIndex(nodes_of(pool, state.snapshot))))
    return found


def _pool_is_tainted(
    state: Simulation, history: PodHistory, workload: Workload, pools: list[Pool]
) -> Iterator[Diagnosis]:
    """No node of the kind that it asks for exists, and a pool that could make one has taints."""
    spec = history.pod.spec
    offers = {f"NodePool {pool.name}": list(pool.taints) for pool in pools}
    # The Event names only a node group's first obstacle, and taints come before selectors.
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


def _awaited_dns(state: Simulation, workload: Workload) -> Workload | None:
    """Cluster DNS, if this workload needs it and none of its servers has a node."""
    servers = [each for each in state.before.agents.with_role(CLUSTER_DNS) if each.pods]
    waits = servers and uses_cluster_dns(workload.template.spec) and all(map(state.awaits_node, servers))
    return servers[0] if waits else None


@cause("autoscaler-dns-deadlock", "start-up-dns-deadlock", about=About.FAILING, rank=20)
def waits_for_dns(state: Simulation, history: PodHistory) -> Steps:
    workload = history.workload
    if workload is None or history.pod.ready:
        return
    if state.roles.get(workload.ref) is AUTOSCALER:
        for deadlock in _autoscaler_deadlocks(state):
            yield deadlock
            yield from (UpstreamCause(dns.ref) for dns in state.agents.with_role(CLUSTER_DNS))
    elif history.pod.status.phase == "Running" and (dns := _awaited_dns(state, workload)):
        for taint in state.index.untolerated(dns.template.spec.tolerations):
            if state.taints.class_of(taint) is TaintClass.STARTING and workload in state.agents.removers(taint):
                otherwise = "run it with hostNetwork and dnsPolicy ClusterFirst"
                yield _deadlock("start-up-dns-deadlock", workload, dns, f"removes {taint}", otherwise)
                return


def _autoscaler_deadlocks(state: Simulation) -> Iterator[Diagnosis]:
    for scaler in state.agents.with_role(AUTOSCALER):
        if any(pod.spec.node_name and not pod.ready for pod in scaler.pods) and (dns := _awaited_dns(state, scaler)):
            otherwise = "give cluster DNS nodes that it does not launch"
            yield _deadlock("autoscaler-dns-deadlock", scaler, dns, "launches a node", otherwise)


def _deadlock(code: str, workload: Workload, dns: Workload, awaited: str, otherwise: str) -> Diagnosis:
    return Diagnosis(
        code=code,
        severity="error",
        certainty="inferred",
        subject=str(workload.ref),
        message=(
            f"It waits for {dns.ref}, which waits for it: with dnsPolicy {workload.template.spec.dns_policy} it needs "
            f"cluster DNS to reach the cloud's API, and cluster DNS is pending until it {awaited}."
        ),
        remedy=Remedy("change-dns-policy", str(workload.ref), f"Set its dnsPolicy to Default, or {otherwise}."),
    )


@check("karpenter-missing", "karpenter-stranded", "karpenter-waits-for-dns", on=On.ANY_CHANGE, rank=7)
def node_pool_launcher(after: Simulation) -> Iterator[Finding]:
    """Whether it will be there to launch the nodes that the forecast counts on."""
    needing = [pool.ref for pool in after.change.pools if pool.is_node_pool and not pool.auto_mode]
    launchers, snapshot = after.before.agents.providing(Provides.NODE_POOLS), after.before.snapshot
    if needing and not any(not snapshot.saw(Pod) or any(pod.ready for pod in each.pods) for each in launchers):
        fault = f"{launchers[0].ref} has no ready pod" if launchers else f"{LAUNCHER} was not found"
        yield Finding(
            code="karpenter-missing",
            # Plain manifests need not be everything that the cluster runs.
            severity="error" if snapshot.nodes and after.change.moves_nodes else "warning",
            subject=needing[0],
            message=f"{fault}, so nothing launches the nodes of {some(needing)}.",
            remedy=Remedy("install", needing[0], f"Get {LAUNCHER} running first, on {FIXED_NODES}."),
        )
    for launcher in (each for each in launchers if after.is_reported(each.ref) and not after.change.losses):
        ref = str(launcher.ref)
        if after.awaits_node(launcher):
            yield Finding(
                code="karpenter-stranded",
                severity="error",
                subject=ref,
                message=f"{LAUNCHER} is left with no node that it may run on, and cannot launch one for itself.",
                evidence=tuple(map(str, after.impacts[launcher.ref].failures)),
                remedy=Remedy("add-nodes", ref, f"Keep nodes that {LAUNCHER} does not manage: {FIXED_NODES}."),
            )
        if needing and (dns := _awaited_dns(after, launcher)):
            text = f"Give {LAUNCHER} dnsPolicy: Default, or keep cluster DNS on {FIXED_NODES}."
            yield Finding(
                code="karpenter-waits-for-dns",
                severity="error",
                subject=ref,
                message=(
                    f"{dns.ref} will wait for a node from {LAUNCHER}, and {LAUNCHER} needs cluster DNS "
                    "to reach the cloud's API and launch one. Neither can go first."
                ),
                evidence=(f"{LAUNCHER}'s dnsPolicy sends its look-ups to cluster DNS",),
                remedy=Remedy("set-dns-policy", ref, text),
            )
