"""A pod that is welcome on some nodes, but finds no room or the wrong company there."""

from collections.abc import Iterator
from itertools import islice

from tolerate.analysis.causes.case import Case, Steps
from tolerate.analysis.causes.lives import Life
from tolerate.analysis.causes.obstacles import Obstacles
from tolerate.model.diagnoses import Diagnosis
from tolerate.model.findings import Remedy
from tolerate.model.wording import count, some
from tolerate.rules.nodeindex import NodeSet, positions
from tolerate.rules.resources import host_ports, spell_amount
from tolerate.rules.scheduler import Misfit

_CHANGES = {
    "host-port": "free host port {}, or add a node",
    "pod-affinity": "run the pod that its podAffinity asks for, or relax that",
    "pod-anti-affinity": "add a node in another {} domain, run fewer replicas, or make the podAntiAffinity preferred",
    "spread": (
        "add room in the emptiest {} domain, or relax its topologySpreadConstraints "
        "(tainted nodes count as domains unless nodeTaintsPolicy is Honor)"
    ),
}


def no_room(case: Case, life: Life, obstacles: Obstacles) -> Steps:
    alike = [group for group in obstacles.groups if set(group.misfits) <= set(obstacles.nearest.misfits)]
    nodes, misfits = min(alike, key=lambda group: len(group.misfits))
    text = f"The smallest change: {'; and '.join(_change(case, life, misfit, nodes) for misfit in misfits)}."
    if life.is_daemon:
        text += " No autoscaler adds room for a DaemonSet's pod; a higher PriorityClass lets it preempt."
    elif _is_surge(life):
        text += " Only its rollout needs this room: maxSurge 0 with maxUnavailable 1 frees an old pod's place first."
    if reserved := {taint: None for group in obstacles.groups for taint in group.taints}:
        text += f" Do not tolerate {some(reserved)} for this: those nodes are not meant for it."
    yield Diagnosis(
        code="pending-no-room",
        severity="error",
        subject=life.subject,
        message=f"Pending: it may run on {case.spell(nodes)}, but for this: {some(misfits)}.",
        evidence=tuple(_holders(case, life, nodes, misfits)),
        remedy=Remedy("add-nodes", life.owner, text),
    )


def _change(case: Case, life: Life, misfit: Misfit, nodes: NodeSet) -> str:
    if misfit.rule != "resource":
        return _CHANGES[misfit.rule].format(misfit.what)
    resource, capacity = str(misfit.what), case.scheduler.capacity
    if resource == "pods":
        return (
            f"{'move a pod away' if life.is_daemon else 'add a node'} or raise maxPods, since these have too many pods"
        )
    asked = spell_amount(resource, capacity.asked(life.pod)[resource])
    free = int(case.scheduler.most_free(resource, nodes))
    lower = f", or lower its request to {spell_amount(resource, free)}" if free > 0 else ""
    if life.is_daemon:
        return f"move pods away until {asked} of {resource} is free there{lower}"
    return f"add a node with {asked} of {resource} free{lower}"


def _is_surge(life: Life) -> bool:
    """A rollout made it on top of a full set of pods."""
    workload = life.workload
    if not (workload and workload.controller and workload.ref.kind == "Deployment"):
        return False
    return sum(1 for pod in workload.pods if pod.spec.node_name) >= workload.controller.spec.replicas > 0


def _holders(case: Case, life: Life, nodes: NodeSet, misfits: tuple[Misfit, ...]) -> Iterator[str]:
    sample = [case.index.nodes[position].name for position in islice(positions(nodes), 20)]
    pods = [pod for name in sample for pod in case.snapshot.pods_on.get(name, ()) if not pod.finished]
    if leaving := [pod.ref for pod in pods if not pod.active]:
        yield f"{count(len(leaving), 'terminating pod')} there keep their requests until they are gone: {some(leaving)}"
    for misfit in misfits:
        if misfit.rule == "host-port":
            holders = {case.workload_of(p).ref: None for p in pods if misfit.what in dict(host_ports(p.spec))}
            yield f"host port {misfit.what} is held by {some(holders)}"
        elif misfit.rule == "resource" and "/" in str(misfit.what):
            users = {case.workload_of(p).ref: None for p in pods if misfit.what in case.scheduler.capacity.asked(p)}
            if users:
                yield f"{misfit.what} is in use by {some(users)}"
