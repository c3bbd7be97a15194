"""What is wrong with a node itself: it is dead, never finished starting, is short of something, or is being drained."""

import re
from collections.abc import Iterator
from datetime import datetime

from tolerate.checks.registry import About, On, cause, check
from tolerate.checks.remedies import describing, tolerate_remedy
from tolerate.cluster.events import clock, latest, quote, timeline
from tolerate.kube.base import condition
from tolerate.kube.controllers import PodDisruptionBudget
from tolerate.kube.messages import understood
from tolerate.kube.nodes import Node, Successor
from tolerate.kube.taints import (
    NETWORK_UNAVAILABLE,
    NO_SCHEDULE,
    NOT_READY,
    PREFER_NO_SCHEDULE,
    UNINITIALIZED,
    UNREACHABLE,
    Taint,
)
from tolerate.kube.wording import some
from tolerate.kube.workloads import Workload
from tolerate.platforms.catalogue import TaintClass, has_known_remover, known_taint, needs_an_agent
from tolerate.platforms.pool_nodes import PoolNode
from tolerate.platforms.pools import Pool
from tolerate.platforms.roles import GENERIC, NODE_AGENT, POD_NETWORK
from tolerate.results.findings import Diagnosis, Finding, Remedy, Severity, Steps, UpstreamCause
from tolerate.scheduler.admission import daemon_spec
from tolerate.scheduler.matching import barring
from tolerate.scheduler.nodeindex import NodeSet
from tolerate.simulate.simulation import Simulation

PRESSURES = {"DiskPressure": "disk (ephemeral-storage)", "MemoryPressure": "memory", "PIDPressure": "process IDs"}
# A node that is younger than this is still expected to have its start-up taints.
_START_UP_SECONDS = 120
_SCALE_DOWN_SECONDS = 1800


@cause(
    *("node-down", "node-without-network", "start-up-taint-stuck", "node-pressure", "node-draining"),
    reads=(PodDisruptionBudget,),
    about=About.NODE,
)
def node_health(state: Simulation, node: Node) -> Steps:
    if state.taints.is_dead(node):
        yield _dead(state, node)
        return
    yield from _starting(state, node)
    yield from _pressure(state, node)
    yield from _draining(state, node)


def added_at(node: Node, taint: Taint) -> datetime | None:
    return next((t.time_added for t in node.spec.taints if (t.key, t.effect) == (taint.key, taint.effect)), None)


def _carries(node: Node, taints: list[Taint]) -> tuple[str, ...]:
    since = {taint: f" since {clock(time)}" if (time := added_at(node, taint)) else "" for taint in taints}
    return tuple(f"{node.ref} has taint {taint}{since[taint]}" for taint in taints)


def _states(node: Node, kind: str) -> tuple[str, ...]:
    found = condition(node.status.conditions, kind)
    since = f" since {clock(found.last_transition_time)}" if found.last_transition_time else ""
    said = understood(found.message) or found.reason
    return (f"{kind} is {found.status}{since}: {said}".rstrip(": "),) if found.type else ()


def _dead(state: Simulation, node: Node) -> Diagnosis:
    taints = state.taints.of_class(node, TaintClass.DEAD)
    silent = condition(node.status.conditions, "Ready").status == "Unknown" or UNREACHABLE in {t.key for t in taints}
    text = (
        "Repair the node. If its machine is gone, delete the Node object, which frees its pods. Do not tolerate this."
    )
    return Diagnosis(
        code="node-down",
        severity="error",
        subject=str(node.ref),
        message=f"Node {node.name} is {'unreachable: its kubelet stopped reporting' if silent else 'not ready'}.",
        evidence=_states(node, "Ready") + _carries(node, taints),
        remedy=describing("repair-node", node.ref, text),
    )


def _starting(state: Simulation, node: Node) -> Steps:
    taints = state.taints.of_class(node, TaintClass.STARTING)
    # A node waits for its network whatever else it waits for, so the other taints are the better clue.
    for taint in taints:
        yield from _waiting_for(state, node, taint)
    if condition(node.status.conditions, "Ready").status == "False":
        yield from _waiting_for(state, node, Taint(NOT_READY, "", NO_SCHEDULE))


def _removers(state: Simulation, node: Node, here: NodeSet, taint: Taint) -> tuple[list[Workload], list[Workload]]:
    """The workloads that would take a startup taint off a node, and those of them that do not run."""
    removers = state.agents.removers(taint)
    daemons = [each for each in removers if each.is_daemon_set]
    # A DaemonSet that does not select the node is to blame only if none does.
    daemons = [each for each in daemons if state.selected(each) & here] or daemons
    agents = daemons + [each for each in removers if not each.is_daemon_set]
    return agents, [each for each in agents if not _runs(state, each, node, here, taint)]


def _runs(state: Simulation, agent: Workload, node: Node, here: NodeSet, taint: Taint) -> bool:
    if not _is_local(state, agent, here, taint):
        return not state.is_down(agent)
    if isinstance(node, PoolNode):
        return bool(state.selected(agent) & here) and not _barring(agent, node.pool, taint)
    pod = state.pod_on(agent, node.name)
    return pod is not None and pod.ready


def _is_local(state: Simulation, agent: Workload, here: NodeSet, taint: Taint) -> bool:
    """A cloud controller serves every node from wherever it runs, even as a DaemonSet."""
    return agent.is_daemon_set and (taint.key != UNINITIALIZED or bool(state.selected(agent) & here))


def _barring(agent: Workload, pool: Pool, taint: Taint) -> list[Taint]:
    return barring(daemon_spec(agent).tolerations, [*pool.taints, taint])


def _waiting_for(state: Simulation, node: Node, taint: Taint) -> Steps:
    here = state.index.named([node.name])
    agents, absent = _removers(state, node, here, taint)
    upstreams = [UpstreamCause(each.ref, node.name if _is_local(state, each, here, taint) else "") for each in absent]
    if not agents and taint.key != UNINITIALIZED:
        # Whatever it is called, an agent that runs in spite of the taint and fails is the best suspect.
        agents = [each for each in state.daemon_sets if (pod := state.pod_on(each, node.name)) and not pod.ready]
        upstreams = [UpstreamCause(each.ref, node.name) for each in agents]
    yield from upstreams[:2]

    job = {NOT_READY: "pod network (CNI) plugin", UNINITIALIZED: "cloud-controller-manager"}.get(taint.key, "agent")
    if upstreams:
        blame = some([upstream.ref for upstream in upstreams])
        reason, advice = f"{blame} must run first, and is not ready", f"Get {blame} running."
    elif agents:
        blame = some([agent.ref for agent in agents])
        reason, advice = (
            f"{blame} runs, but has not cleared it",
            f"Read the logs of {blame}, and check that it may patch nodes. If no agent is meant to clear it, "
            "take it off the pool.",
        )
    else:
        reason = f"no {job} that would clear it was found"
        advice = f"Install the {job}{'' if taint.key == NOT_READY else ', or stop new nodes from waiting for it'}."
    born = node.metadata.creation_timestamp
    young = born is not None and 0 <= (state.snapshot.now - born).total_seconds() < _START_UP_SECONDS
    text = f"{advice} Other pods must not tolerate this taint: they would start on a node that cannot serve them."
    if taint.key == NOT_READY:
        code, fault = "node-without-network", f"has no pod network, so it keeps the taint {NOT_READY}"
        evidence = _states(node, "Ready")
    else:
        code, fault = "start-up-taint-stuck", f"still has the start-up taint {taint}"
        network = _states(node, "NetworkUnavailable") if taint.key == NETWORK_UNAVAILABLE else ()
        evidence = _carries(node, [taint]) + network + timeline((born, "the node is created"))
    yield Diagnosis(
        code=code,
        severity="warning" if young else "error",
        certainty="inferred",
        subject=str(node.ref),
        message=f"Node {node.name} {fault}: {reason}.",
        evidence=evidence,
        remedy=Remedy("repair-agent", str(upstreams[0].ref if upstreams else node.ref), text),
    )


@check("start-up-taint-will-stay", on=On.NODES, rank=12)
def startup_taints_of_pools(after: Simulation) -> Iterator[Finding]:
    for pool in (each for each in after.pools if each in after.change.pools or _new_nodes(after, each)):
        # The control plane and the autoscaler remove their own taints.
        for taint in (each for each in pool.startup_taints if needs_an_agent(each) or known_taint(each) is None):
            if taint.effect != PREFER_NO_SCHEDULE and (stuck := _why_it_stays(after, pool, taint)):
                severity, reason, remedy = stuck
                yield Finding(
                    code="start-up-taint-will-stay",
                    severity=severity,
                    subject=pool.ref,
                    message=f"Its nodes start with {taint}, and {reason}. Until it goes, no ordinary pod runs there.",
                    remedy=remedy,
                )


def _new_nodes(after: Simulation, pool: Pool) -> NodeSet:
    successors = (node.name for node in after.index.nodes if isinstance(node, Successor) and pool.has(node))
    return after.index.of_pool(pool.ref) | after.index.named(successors)


def _why_it_stays(after: Simulation, pool: Pool, taint: Taint) -> tuple[Severity, str, Remedy] | None:
    here = _new_nodes(after, pool)
    there = [each for each in after.before.daemon_sets if after.selected(each) & here]
    agents, absent = _removers(after, after.first(here), here, taint)
    if not (daemons := [each for each in agents if each.is_daemon_set]):
        remedy = Remedy("change-pool", pool.ref, "Install the agent that removes it, or take it out of the pool.")
        # A taint that is not a well-known one could be removed by an operator, or by an agent whose work is not known.
        if not has_known_remover(taint) and (agents or any(_may_remove(after, each, taint) for each in there)):
            return "warning", "no DaemonSet there is known to remove it", remedy
        return "error", "no DaemonSet there removes it", remedy
    if not after.selected(daemons[0]) & here:
        text = "Widen its node selector or affinity, or take the taint out of the pool."
        reason = f"{daemons[0].ref}, which removes it, does not select them"
        return "error", reason, Remedy("change-selector", str(daemons[0].ref), text)
    # The remover has to get past the taint, and unless it is on the host's network, so does the pod network.
    network = [each for each in there if after.roles[each.ref] is POD_NETWORK]
    on_host = any(each.template.spec.host_network for each in daemons)
    if all(each in absent for each in daemons):
        agent, part = daemons[0], "removes it"
    elif network and not on_host and all(_barring(each, pool, taint) for each in network):
        agent, part = network[0], "its remover needs"
    else:
        return None
    taints = _barring(agent, pool, taint)
    return (
        "error",
        f"{agent.ref}, which {part}, does not tolerate {some(taints)}",
        tolerate_remedy(str(agent.ref), taints),
    )


def _may_remove(state: Simulation, agent: Workload, taint: Taint) -> bool:
    removes_any = any(component.removes for component in state.components.get(agent.ref, ()))
    unknown_work = state.roles[agent.ref] in (NODE_AGENT, *GENERIC)
    return (removes_any or unknown_work) and not barring(daemon_spec(agent).tolerations, [taint])


def _pressure(state: Simulation, node: Node) -> Steps:
    short = [kind for kind in PRESSURES if condition(node.status.conditions, kind).status == "True"]
    taints = state.taints.of_class(node, TaintClass.PRESSURE)
    if short or taints:
        what = some([PRESSURES[kind] for kind in short]) or "resources"
        text = f"Free or add {what}. The taint goes by itself, and a pod that tolerated it would be evicted."
        yield Diagnosis(
            code="node-pressure",
            severity="error",
            subject=str(node.ref),
            message=f"Node {node.name} is short of {what}, so it takes no new pods and its kubelet may evict some.",
            evidence=tuple(line for kind in short for line in _states(node, kind)) + _carries(node, taints),
            remedy=describing("repair-node", node.ref, text),
        )


def _draining(state: Simulation, node: Node) -> Steps:
    taints = [taint for taint in state.taints.of_class(node, TaintClass.DRAINING) if taint.effect != PREFER_NO_SCHEDULE]
    if not taints:
        return
    cordoned = node.spec.unschedulable and len(taints) == 1
    summary = "cordoned" if cordoned else "being taken out of service"
    text = "Uncordon it if the work on it is done." if cordoned else "Let it go, and see that other nodes have room."
    if forgotten := [taint for taint in taints if _left_behind(state, taint)]:
        summary = f"still marked for a scale-down that has not ended in {_SCALE_DOWN_SECONDS // 60} minutes"
        text = f"Read the autoscaler's logs. If it gave up or restarted, remove {forgotten[0].key} by hand."
    holds = (
        *_budgets(state, node),
        *quote(latest(state.histories.events.get(node.ref, ()), "FailedDraining", "DisruptionBlocked")),
    )
    yield Diagnosis(
        code="node-draining",
        severity="warning",
        certainty="inferred" if holds or forgotten else "proven",
        subject=str(node.ref),
        message=f"Node {node.name} is {summary}, so it takes no new pods."
        + (" Its drain may be held up." if holds else ""),
        evidence=_carries(node, taints) + holds,
        remedy=describing("review", node.ref, text),
    )


def _left_behind(state: Simulation, taint: Taint) -> bool:
    """An autoscaler set it long ago, to judge by the time in its value."""
    dated = (known := known_taint(taint)) and known.dated and re.fullmatch("[0-9]{10}", taint.value)
    return bool(dated) and state.snapshot.now.timestamp() - int(taint.value) > _SCALE_DOWN_SECONDS


def _budgets(state: Simulation, node: Node) -> Iterator[str]:
    for budget, covered in ((each.budget, each.pods) for each in state.budgets):
        if here := [pod.name for each, pod in covered if pod.spec.node_name == node.name and not each.is_daemon_set]:
            yield f"{budget.ref} covers {some(here)}, still there"
