"""What is wrong with a node itself: it is dead, never finished starting, is short of something, or is being drained."""

import re
from collections.abc import Iterator
from datetime import datetime

from tolerate.analysis.causes.case import Case, Lead, Steps
from tolerate.analysis.causes.cures import kubectl
from tolerate.analysis.causes.duties import removers
from tolerate.analysis.causes.evidence import clock, latest, quote, timeline
from tolerate.analysis.causes.taint_kinds import NO_NETWORK, UNINITIALIZED, kind_of
from tolerate.model.base import condition
from tolerate.model.budgets import PodDisruptionBudget
from tolerate.model.diagnoses import Diagnosis
from tolerate.model.findings import Remedy
from tolerate.model.messages import understood
from tolerate.model.nodes import Node
from tolerate.model.taints import NO_SCHEDULE, NOT_READY, PREFER_NO_SCHEDULE, UNREACHABLE, Taint
from tolerate.model.wording import some
from tolerate.rules.admission import daemon_spec
from tolerate.rules.selecting import selects

_NETWORK = re.compile(r"network ?plugin|\bcni\b|NetworkReady=false", re.I)
PRESSURES = {"DiskPressure": "disk (ephemeral-storage)", "MemoryPressure": "memory", "PIDPressure": "process IDs"}
# A node that is younger than this is still expected to have its start-up taints.
_START_UP_SECONDS = 120
_SCALE_DOWN_SECONDS = 1800


def node_health(case: Case, node: Node) -> Steps:
    if is_dead(case, node):
        yield _dead(case, node)
        return
    yield from _starting(case, node)
    yield from _pressure(case, node)
    yield from _draining(case, node)


def lacks_network(node: Node) -> bool:
    ready = condition(node.status.conditions, "Ready")
    return ready.status == "False" and bool(_NETWORK.search(understood(ready.message)))


def is_dead(case: Case, node: Node) -> bool:
    down = condition(node.status.conditions, "Ready").status in ("False", "Unknown")
    return not lacks_network(node) and (down or bool(_taints(case, node, "dead")))


def added_at(node: Node, taint: Taint) -> datetime | None:
    return next((t.time_added for t in node.spec.taints if (t.key, t.effect) == (taint.key, taint.effect)), None)


def _taints(case: Case, node: Node, kind: str) -> list[Taint]:
    return [taint for taint in node.scheduling_taints if kind_of(case, taint) == kind]


def _carries(node: Node, taints: list[Taint]) -> tuple[str, ...]:
    since = {taint: f" since {clock(time)}" if (time := added_at(node, taint)) else "" for taint in taints}
    return tuple(f"{node.ref} has taint {taint}{since[taint]}" for taint in taints)


def _states(node: Node, kind: str) -> tuple[str, ...]:
    found = condition(node.status.conditions, kind)
    since = f" since {clock(found.last_transition_time)}" if found.last_transition_time else ""
    said = understood(found.message) or found.reason
    return (f"{kind} is {found.status}{since}: {said}".rstrip(": "),) if found.type else ()


def _dead(case: Case, node: Node) -> Diagnosis:
    taints = _taints(case, node, "dead")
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
        remedy=Remedy("repair-node", str(node.ref), text, kubectl("describe", node.ref)),
    )


def _starting(case: Case, node: Node) -> Steps:
    taints = _taints(case, node, "starting")
    # A node waits for its network whatever else it waits for, so the other taints are the better clue.
    for taint in taints:
        yield from _waiting_for(case, node, taint)
    if condition(node.status.conditions, "Ready").status == "False":
        yield from _waiting_for(case, node, Taint(NOT_READY, "", NO_SCHEDULE))


def _waiting_for(case: Case, node: Node, taint: Taint) -> Steps:
    here = case.index.named([node.name])
    agents = removers(case, taint)
    # One that does not select this node is to blame only if none does.
    agents = [w for w in agents if not w.is_daemon_set or case.index.selected(daemon_spec(w)) & here] or agents
    if not agents and taint.key != UNINITIALIZED:
        # Whatever it is called, an agent that runs in spite of the taint and fails is the best suspect.
        agents = [each for each in case.daemon_sets if (pod := case.pod_on(each, node.name)) and not pod.ready]
    leads = []
    for agent in agents:
        # A cloud controller serves every node from wherever it runs, even as a DaemonSet.
        if agent.is_daemon_set and (taint.key != UNINITIALIZED or case.index.selected(daemon_spec(agent)) & here):
            pod = case.pod_on(agent, node.name)
            if not (pod and pod.ready):
                leads.append(Lead(agent.ref, node.name))
        elif case.is_down(agent):
            leads.append(Lead(agent.ref))
    yield from leads[:2]

    job = {NOT_READY: "pod network (CNI) plugin", UNINITIALIZED: "cloud-controller-manager"}.get(taint.key, "agent")
    if leads:
        blame = some([lead.ref for lead in leads])
        reason, cure = f"{blame} must run first, and is not ready", f"Get {blame} running."
    elif agents:
        blame = some([agent.ref for agent in agents])
        reason, cure = (
            f"{blame} runs, but has not cleared it",
            f"Read the logs of {blame}, and check that it may patch nodes. If no agent is meant to clear it, "
            "take it off the pool.",
        )
    else:
        reason = f"no {job} that would clear it was found"
        cure = f"Install the {job}{'' if taint.key == NOT_READY else ', or stop new nodes from waiting for it'}."
    born = node.metadata.creation_timestamp
    young = born is not None and 0 <= (case.snapshot.now - born).total_seconds() < _START_UP_SECONDS
    text = f"{cure} Other pods must not tolerate this taint: they would start on a node that cannot serve them."
    remedy = Remedy("repair-agent", str(leads[0].ref if leads else node.ref), text)
    if taint.key == NOT_READY:
        yield Diagnosis(
            code="node-without-network",
            severity="warning" if young else "error",
            certainty="inferred",
            subject=str(node.ref),
            message=f"Node {node.name} has no pod network, so it keeps the taint {NOT_READY}: {reason}.",
            evidence=_states(node, "Ready"),
            remedy=remedy,
        )
    else:
        yield Diagnosis(
            code="start-up-taint-stuck",
            severity="warning" if young else "error",
            certainty="inferred",
            subject=str(node.ref),
            message=f"Node {node.name} still has the start-up taint {taint}: {reason}.",
            evidence=(
                *_carries(node, [taint]),
                *(_states(node, "NetworkUnavailable") if taint.key == NO_NETWORK else ()),
                *timeline((born, "the node is created")),
            ),
            remedy=remedy,
        )


def _pressure(case: Case, node: Node) -> Steps:
    short = [kind for kind in PRESSURES if condition(node.status.conditions, kind).status == "True"]
    taints = _taints(case, node, "pressure")
    if short or taints:
        what = some([PRESSURES[kind] for kind in short]) or "resources"
        text = f"Free or add {what}. The taint goes by itself, and a pod that tolerated it would be evicted."
        yield Diagnosis(
            code="node-pressure",
            severity="error",
            subject=str(node.ref),
            message=f"Node {node.name} is short of {what}, so it takes no new pods and its kubelet may evict some.",
            evidence=tuple(line for kind in short for line in _states(node, kind)) + _carries(node, taints),
            remedy=Remedy("repair-node", str(node.ref), text, kubectl("describe", node.ref)),
        )


def _draining(case: Case, node: Node) -> Steps:
    taints = [taint for taint in _taints(case, node, "draining") if taint.effect != PREFER_NO_SCHEDULE]
    if not taints:
        return
    cordoned = node.spec.unschedulable and len(taints) == 1
    state = "cordoned" if cordoned else "being taken out of service"
    text = "Uncordon it if the work on it is done." if cordoned else "Let it go, and see that other nodes have room."
    if forgotten := [taint for taint in taints if _left_behind(case, taint)]:
        state = f"still marked for a scale-down that has not ended in {_SCALE_DOWN_SECONDS // 60} minutes"
        text = f"Read Cluster Autoscaler's logs. If it gave up or restarted, remove {forgotten[0].key} by hand."
    holds = (
        *_budgets(case, node),
        *quote(latest(case.events.get(node.ref, ()), "FailedDraining", "DisruptionBlocked")),
    )
    yield Diagnosis(
        code="node-draining",
        severity="warning",
        certainty="inferred" if holds or forgotten else "proven",
        subject=str(node.ref),
        message=f"Node {node.name} is {state}, so it takes no new pods."
        + (" Its drain may be held up." if holds else ""),
        evidence=_carries(node, taints) + holds,
        remedy=Remedy("review", str(node.ref), text, kubectl("describe", node.ref)),
    )


def _left_behind(case: Case, taint: Taint) -> bool:
    """The value of Cluster Autoscaler's taint is the Unix time at which it was set."""
    dated = taint.key == "ToBeDeletedByClusterAutoscaler" and re.fullmatch("[0-9]{10}", taint.value)
    return bool(dated) and case.snapshot.now.timestamp() - int(taint.value) > _SCALE_DOWN_SECONDS


def _budgets(case: Case, node: Node) -> Iterator[str]:
    pods = [pod for pod in case.snapshot.pods_on.get(node.name, ()) if not case.workload_of(pod).is_daemon_set]
    for budget in case.snapshot.all(PodDisruptionBudget):
        selector = budget.spec.selector
        neighbours = (pod for pod in pods if pod.active and pod.namespace == budget.namespace)
        if covered := [pod.name for pod in neighbours if selector and selects(selector.requirements, pod.labels)]:
            yield f"{budget.ref} covers {some(covered)}, still there"
