"""A pod that asks for a device which no node offers, as happens where the device plugin does not run."""

from functools import lru_cache

from tolerate.checks.labels import label_agents
from tolerate.checks.obstacles import SELECTING, Obstacles
from tolerate.checks.remedies import follows
from tolerate.cluster.pod_history import PodHistory
from tolerate.kube.nodes import Node
from tolerate.platforms.catalogue import TaintClass
from tolerate.platforms.roles import DEVICE_PLUGIN
from tolerate.results.diagnoses import Diagnosis, Steps, UpstreamCause
from tolerate.results.findings import Remedy
from tolerate.scheduler.admission import daemon_spec
from tolerate.scheduler.nodeindex import NodeSet, union
from tolerate.simulate.simulation import Simulation


def missing_device(state: Simulation, history: PodHistory, obstacles: Obstacles) -> Steps:
    wanted = union(group.nodes for group in obstacles.groups if not group.having(*SELECTING, "volume"))
    for resource in state.scheduler.capacity.asked(history.pod):
        if "/" not in resource or not (bare := wanted & ~state.scheduler.offering(resource)):
            continue
        # Where other nodes do offer it, only a node that shows signs of the device is worth a look.
        if bare == wanted or (bare & _with_signs(state, resource) and not obstacles.nearest.taints):
            yield from _on(state, history, _likeliest(state, history, bare, resource), resource)
            return


@lru_cache(maxsize=32)
def _with_signs(state: Simulation, resource: str) -> NodeSet:
    word = resource.rpartition("/")[2].lower()

    def has_signs(node: Node) -> bool:
        marks = [*node.labels, *node.labels.values(), *map(str, node.taints), *node.status.capacity]
        return any(word in mark.lower() or "accelerator" in mark for mark in marks)

    return state.index.named(node.name for node in state.index.nodes if has_signs(node))


def _likeliest(state: Simulation, history: PodHistory, nodes: NodeSet, resource: str) -> Node:
    """Nothing says that a node has a device but its plugin, so go by its labels and by where the pod is welcome."""
    untolerated = state.index.untolerated(history.pod.spec.tolerations)
    welcome = ~union(closed for taint, closed in untolerated.items() if not state.taints.is_transient(taint))
    for likelier in (_with_signs(state, resource), welcome, _set_aside(state)):
        nodes = nodes & likelier or nodes
    return state.first(nodes)


@lru_cache(maxsize=1)
def _set_aside(state: Simulation) -> NodeSet:
    return union(
        nodes for taint, nodes in state.index.taints.items() if state.taints.class_of(taint) is TaintClass.DEDICATED
    )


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
    elif not here & (_with_signs(state, resource) | _set_aside(state) | state.selected(plugin)):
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
            follows(history.subject, plugin.ref),
        )
    yield Diagnosis(
        code="pending-no-device",
        severity="error",
        certainty="inferred",
        subject=history.subject,
        message=f"Pending: it requests {resource}, and no node that it can use has any free: {reason}.",
        remedy=remedy,
    )
