"""A pod that asks for a device which no node offers, as happens where the device plugin does not run."""

from functools import lru_cache

from tolerate.analysis.causes.case import Case, Lead, Steps
from tolerate.analysis.causes.cures import follows
from tolerate.analysis.causes.duties import doing, serving
from tolerate.analysis.causes.labels import label_agents
from tolerate.analysis.causes.lives import Life
from tolerate.analysis.causes.obstacles import SELECTING, Obstacles
from tolerate.analysis.causes.taint_kinds import kind_of, passes
from tolerate.analysis.roles import DEVICE_PLUGIN
from tolerate.model.diagnoses import Diagnosis
from tolerate.model.findings import Remedy
from tolerate.model.nodes import Node
from tolerate.rules.admission import daemon_spec
from tolerate.rules.nodeindex import NodeSet, union


def missing_device(case: Case, life: Life, obstacles: Obstacles) -> Steps:
    wanted = union(group.nodes for group in obstacles.groups if not group.having(*SELECTING, "volume"))
    for resource in case.scheduler.capacity.asked(life.pod):
        if "/" not in resource or not (bare := wanted & ~case.scheduler.offering(resource)):
            continue
        # Where other nodes do offer it, only a node that shows signs of the device is worth a look.
        if bare == wanted or (bare & _with_signs(case, resource) and not obstacles.nearest.taints):
            yield from _on(case, life, _likeliest(case, life, bare, resource), resource)
            return


@lru_cache(maxsize=32)
def _with_signs(case: Case, resource: str) -> NodeSet:
    word = resource.rpartition("/")[2].lower()

    def has_signs(node: Node) -> bool:
        marks = [*node.labels, *node.labels.values(), *map(str, node.taints), *node.status.capacity]
        return any(word in mark.lower() or "accelerator" in mark for mark in marks)

    return case.index.named(node.name for node in case.index.nodes if has_signs(node))


def _likeliest(case: Case, life: Life, nodes: NodeSet, resource: str) -> Node:
    """Nothing says that a node has a device but its plugin, so go by its labels and by where the pod is welcome."""
    untolerated = case.index.untolerated(life.pod.spec.tolerations)
    welcome = ~union(closed for taint, closed in untolerated.items() if not passes(case, taint))
    for likelier in (_with_signs(case, resource), welcome, _set_aside(case)):
        nodes = nodes & likelier or nodes
    return case.first(nodes)


@lru_cache(maxsize=1)
def _set_aside(case: Case) -> NodeSet:
    return union(nodes for taint, nodes in case.index.taints.items() if kind_of(case, taint) == "dedicated")


def _on(case: Case, life: Life, node: Node, resource: str) -> Steps:
    plugins = doing(case, DEVICE_PLUGIN)
    plugins = serving(plugins, resource) or plugins
    here = case.index.named([node.name])
    plugin = max(plugins, key=lambda each: case.index.selected(daemon_spec(each)) & here, default=None)
    pod = plugin and case.pod_on(plugin, node.name)
    if plugin is None:
        reason = "no device plugin was found"
        remedy = Remedy(
            "install", life.subject, f"Install the device plugin for {resource}, and add nodes that have it."
        )
    elif not here & (_with_signs(case, resource) | _set_aside(case) | case.index.selected(daemon_spec(plugin))):
        reason = "none seems to have the device"
        remedy = Remedy(
            "add-nodes", life.owner, f"Add nodes that have {resource}, with the labels that {plugin.ref} selects."
        )
    elif pod and pod.ready:
        reason = f"{plugin.ref} runs on {node.name}, but finds none"
        remedy = Remedy(
            "repair-agent",
            str(plugin.ref),
            "Add nodes that have the device, or check their driver and the plugin's logs.",
        )
    else:
        yield from label_agents(case, daemon_spec(plugin).wishes, here)
        yield Lead(plugin.ref, node.name)
        reason, remedy = (
            f"the device plugin {plugin.ref} does not run on {node.name}",
            follows(life.subject, plugin.ref),
        )
    yield Diagnosis(
        code="pending-no-device",
        severity="error",
        certainty="inferred",
        subject=life.subject,
        message=f"Pending: it requests {resource}, and no node that it can use has any free: {reason}.",
        remedy=remedy,
    )
