"""A pending pod that lacks resources or a device, or that affinity, a spread constraint or a host port keeps out."""

from collections.abc import Iterator
from itertools import islice

from tolerate.checks.obstacles import SELECTING, Obstacles, label_agents
from tolerate.checks.remedies import ADVICE, fix_first
from tolerate.cluster.pod_history import PodHistory
from tolerate.cluster.state import per_state
from tolerate.kube.nodes import Node
from tolerate.kube.selectors import Requirement
from tolerate.kube.wording import count, some
from tolerate.platforms.catalogue import DEVICE_LABELS, TaintClass, matches_any
from tolerate.platforms.locks import LOCKS
from tolerate.platforms.roles import DEVICE_PLUGIN
from tolerate.results.findings import Diagnosis, Remedy, Steps, UpstreamCause
from tolerate.scheduler.admission import daemon_spec
from tolerate.scheduler.nodeindex import NodeSet, positions, union
from tolerate.scheduler.resources import host_ports, spell_amount
from tolerate.scheduler.scheduler import FilterFailure
from tolerate.simulate.simulation import Simulation


def no_room(state: Simulation, history: PodHistory, obstacles: Obstacles) -> Steps:
    alike = [group for group in obstacles.groups if set(group.failures) <= set(obstacles.nearest.failures)]
    nodes, failures = min(alike, key=lambda group: len(group.failures))
    text = f"The smallest change: {'; and '.join(_change(state, history, failure, nodes) for failure in failures)}."
    if history.is_daemon:
        text += " No autoscaler adds room for a DaemonSet's pod; a higher PriorityClass lets it preempt."
    elif _is_surge(history):
        text += " Only its rollout needs this room: maxSurge 0 with maxUnavailable 1 frees an old pod's place first."
    taints = {taint: None for group in obstacles.groups for taint in group.taints}
    locks = [taint for taint in taints if taint in LOCKS and history.workload and state.is_system(history.workload)]
    if locks:
        text += f" Or let it tolerate {some(locks)}, which is not meant for system pods."
    if reserved := [taint for taint in taints if taint not in locks]:
        text += f" Do not tolerate {some(reserved)} for this: those nodes are not meant for it."
    yield Diagnosis(
        code="pending-no-room",
        severity="error",
        subject=history.subject,
        message=f"Unschedulable on {state.spell(nodes)}: {some(failures)}.",
        evidence=tuple(_holders(state, nodes, failures)),
        remedy=Remedy("add-nodes", history.owner, text),
    )


def _change(state: Simulation, history: PodHistory, failure: FilterFailure, nodes: NodeSet) -> str:
    if failure.rule != "resource":
        return ADVICE.no_room[failure.rule].format(failure.what)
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


def _holders(state: Simulation, nodes: NodeSet, failures: tuple[FilterFailure, ...]) -> Iterator[str]:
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


def missing_device(state: Simulation, history: PodHistory, obstacles: Obstacles) -> Steps:
    wanted = union(group.nodes for group in obstacles.groups if not group.having(*SELECTING, "volume"))
    for resource in state.scheduler.capacity.asked(history.pod):
        if "/" not in resource or not (bare := wanted & ~state.scheduler.offering(resource)):
            continue
        # Where other nodes do offer it, only a node that shows signs of the device is worth a look.
        if bare == wanted or (bare & _with_signs(state, resource) and not obstacles.nearest.taints):
            yield from _on(state, history, _likeliest(state, history, bare, resource), resource)
            return


@per_state
def _with_signs(state: Simulation, resource: str) -> NodeSet:
    """The nodes that seem to have a device, by a well-known label or taint, or by listing the resource."""
    listing = (node for node in state.index.nodes if resource in node.status.capacity or resource in node.labels)
    keys = {key for node in state.index.nodes for key in node.labels}
    labelled = (state.index.meeting(Requirement(key, "Exists")) for key in keys if matches_any(DEVICE_LABELS, key))
    return state.index.named(node.name for node in listing) | union(labelled) | _tainted(state, TaintClass.HARDWARE)


def _likeliest(state: Simulation, history: PodHistory, nodes: NodeSet, resource: str) -> Node:
    """Nothing says that a node has a device but its plugin, so go by its labels and by where the pod is welcome."""
    untolerated = state.index.untolerated(history.pod.spec.tolerations)
    welcome = ~union(closed for taint, closed in untolerated.items() if not state.taints.is_transient(taint))
    for likelier in (_with_signs(state, resource), welcome, _tainted(state, TaintClass.DEDICATED)):
        nodes = nodes & likelier or nodes
    return state.first(nodes)


@per_state
def _tainted(state: Simulation, kind: TaintClass) -> NodeSet:
    return union(nodes for taint, nodes in state.index.taints.items() if state.taints.class_of(taint) is kind)


def _on(state: Simulation, history: PodHistory, node: Node, resource: str) -> Steps:
    plugins = state.agents.with_role(DEVICE_PLUGIN)
    plugins = state.agents.serving(plugins, resource) or plugins
    here = state.index.named([node.name])
    plugin = max(plugins, key=lambda each: state.selected(each) & here, default=None)
    pod = plugin and state.pod_on(plugin, node.name)
    if plugin is None:
        reason = "no device plugin was found"
        remedy = Remedy(
            "install", history.subject, f"Install the device plugin for {resource}, and add nodes that have it."
        )
    elif not here & (_with_signs(state, resource) | _tainted(state, TaintClass.DEDICATED) | state.selected(plugin)):
        reason = "none seems to have the device"
        remedy = Remedy(
            "add-nodes", history.owner, f"Add nodes that have {resource}, with the labels that {plugin.ref} selects."
        )
    elif pod and pod.ready:
        reason = f"{plugin.ref} runs on {node.name}, but finds none"
        remedy = Remedy(
            "repair-agent",
            str(plugin.ref),
            "Add nodes that have the device, or check their driver and the plugin's logs.",
        )
    else:
        yield from label_agents(state, daemon_spec(plugin).node_requirements, here)
        yield UpstreamCause(plugin.ref, node.name)
        reason, remedy = (
            f"the device plugin {plugin.ref} does not run on {node.name}",
            fix_first(history.subject, plugin.ref),
        )
    yield Diagnosis(
        code="pending-no-device",
        severity="error",
        certainty="inferred",
        subject=history.subject,
        message=f"Pending: it requests {resource}, and no node that it can use has any free: {reason}.",
        remedy=remedy,
    )
