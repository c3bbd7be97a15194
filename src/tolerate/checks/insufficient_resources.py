"""A pod that is welcome on some nodes, but finds no room or the wrong company there."""

from collections.abc import Iterator
from itertools import islice

from tolerate.checks.obstacles import Obstacles
from tolerate.cluster.pod_history import PodHistory
from tolerate.kube.wording import count, some
from tolerate.results.diagnoses import Diagnosis, Steps
from tolerate.results.findings import Remedy
from tolerate.scheduler.nodeindex import NodeSet, positions
from tolerate.scheduler.resources import host_ports, spell_amount
from tolerate.scheduler.scheduler import FilterFailure
from tolerate.simulate.simulation import Simulation

_CHANGES = {
    "host-port": "free host port {}, or add a node",
    "pod-affinity": "run the pod that its podAffinity asks for, or relax that",
    "pod-anti-affinity": "add a node in another {} domain, run fewer replicas, or make the podAntiAffinity preferred",
    "spread": (
        "add room in the emptiest {} domain, or relax its topologySpreadConstraints "
        "(tainted nodes count as domains unless nodeTaintsPolicy is Honor)"
    ),
}


def no_room(state: Simulation, history: PodHistory, obstacles: Obstacles) -> Steps:
    alike = [group for group in obstacles.groups if set(group.failures) <= set(obstacles.nearest.failures)]
    nodes, failures = min(alike, key=lambda group: len(group.failures))
    text = f"The smallest change: {'; and '.join(_change(state, history, failure, nodes) for failure in failures)}."
    if history.is_daemon:
        text += " No autoscaler adds room for a DaemonSet's pod; a higher PriorityClass lets it preempt."
    elif _is_surge(history):
        text += " Only its rollout needs this room: maxSurge 0 with maxUnavailable 1 frees an old pod's place first."
    if reserved := {taint: None for group in obstacles.groups for taint in group.taints}:
        text += f" Do not tolerate {some(reserved)} for this: those nodes are not meant for it."
    yield Diagnosis(
        code="pending-no-room",
        severity="error",
        subject=history.subject,
        message=f"Pending: it may run on {state.spell(nodes)}, but for this: {some(failures)}.",
        evidence=tuple(_holders(state, history, nodes, failures)),
        remedy=Remedy("add-nodes", history.owner, text),
    )


def _change(state: Simulation, history: PodHistory, failure: FilterFailure, nodes: NodeSet) -> str:
    if failure.rule != "resource":
        return _CHANGES[failure.rule].format(failure.what)
    resource, capacity = str(failure.what), state.scheduler.capacity
    if resource == "pods":
        first = "move a pod away" if history.is_daemon else "add a node"
        return f"{first} or raise maxPods, since these have too many pods"
    asked = spell_amount(resource, capacity.asked(history.pod)[resource])
    free = int(state.scheduler.most_free(resource, nodes))
    lower = f", or lower its request to {spell_amount(resource, free)}" if free > 0 else ""
    if history.is_daemon:
        return f"move pods away until {asked} of {resource} is free there{lower}"
    return f"add a node with {asked} of {resource} free{lower}"


def _is_surge(history: PodHistory) -> bool:
    """A rollout made it on top of a full set of pods."""
    workload = history.workload
    if not (workload and workload.controller and workload.ref.kind == "Deployment"):
        return False
    return sum(1 for pod in workload.pods if pod.spec.node_name) >= workload.controller.spec.replicas > 0


def _holders(
    state: Simulation, history: PodHistory, nodes: NodeSet, failures: tuple[FilterFailure, ...]
) -> Iterator[str]:
    sample = [state.index.nodes[position].name for position in islice(positions(nodes), 20)]
    pods = [pod for name in sample for pod in state.snapshot.pods_on.get(name, ()) if not pod.finished]
    if leaving := [pod.ref for pod in pods if not pod.active]:
        yield f"{count(len(leaving), 'terminating pod')} there keep their requests until they are gone: {some(leaving)}"
    for failure in failures:
        if failure.rule == "host-port":
            holders = {
                state.snapshot.workload_of(p).ref: None for p in pods if failure.what in dict(host_ports(p.spec))
            }
            yield f"host port {failure.what} is held by {some(holders)}"
        elif failure.rule == "resource" and "/" in str(failure.what):
            users = {
                state.snapshot.workload_of(p).ref: None
                for p in pods
                if failure.what in state.scheduler.capacity.asked(p)
            }
            if users:
                yield f"{failure.what} is in use by {some(users)}"
