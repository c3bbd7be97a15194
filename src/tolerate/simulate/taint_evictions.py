"""The pods that taints evict, in the order of their timers. No budget is asked."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from tolerate.kube.nodes import Node
from tolerate.kube.pods import Pod
from tolerate.kube.taints import NO_EXECUTE
from tolerate.kube.workloads import Workload
from tolerate.scheduler.admission import daemon_spec
from tolerate.scheduler.matching import evicted_after, soonest
from tolerate.simulate.controllers import Controllers
from tolerate.simulate.setup import Setup


def due_evictions(setup: Setup) -> list[tuple[Pod, int]]:
    """Each with its delay. A timer that runs already counts for the workloads that the change disturbs."""
    change, snapshot, index = setup.change, setup.snapshot, setup.index
    landing = {*change.taints_on, *change.edited}
    nodes = (node for node in index.nodes if node.name in landing or any(t.effect == NO_EXECUTE for t in node.taints))
    due = [
        (pod, after, node)
        for node in nodes
        for pod, after in _on_node(setup, node)
        if node.name not in change.loss.nodes
    ]
    if not due or change.is_empty:
        return [(pod, after) for pod, after, _ in due]
    struck = [pod for pod, _, node in due if _is_struck(setup, pod, node)]
    vacating = (pod for name in change.cordoned | change.loss.nodes for pod in snapshot.pods_on.get(name, ()))
    disturbed = set(map(snapshot.workload_of, (*struck, *vacating)))
    return [(pod, after) for pod, after, _ in due if snapshot.workload_of(pod) in disturbed]


def _is_struck(setup: Setup, pod: Pod, node: Node) -> bool:
    return node.name in setup.change.edited or (
        node.name in setup.change.taints_on and setup.evicted_after(setup.snapshot.workload_of(pod)) is not None
    )


def _on_node(setup: Setup, node: Node) -> Iterator[tuple[Pod, int]]:
    snapshot, taints = setup.snapshot, node.taints
    dated = [pair for pair in zip(node.spec.taints, taints, strict=True) if pair[0].time_added]
    for pod in (each for each in snapshot.pods_on.get(node.name, ()) if each.active):
        workload = snapshot.workload_of(pod)
        if workload.is_daemon_set and _is_deleted(setup, workload, node):
            yield pod, 0
        elif not workload.is_static and (after := evicted_after(pod.spec.tolerations, taints)) is not None:
            # A timer starts once pod and taint meet.
            left = (
                seconds
                - int((snapshot.now - max(filter(None, (own.time_added, pod.status.start_time)))).total_seconds())
                for own, taint in dated
                if (seconds := evicted_after(pod.spec.tolerations, (taint,))) is not None
            )
            yield pod, max(soonest((after, *left)) or 0, 0)


def _is_deleted(setup: Setup, daemon_set: Workload, node: Node) -> bool:
    """The DaemonSet controller deletes a pod whose template does not suit the node, whatever the pod has."""
    spec = daemon_spec(daemon_set)
    if node.name in setup.change.edited and not setup.index.selected(spec) & setup.index.named([node.name]):
        return True
    return evicted_after(spec.tolerations, node.taints) == 0


def evict_by_timers(controllers: Controllers, due: Iterable[tuple[Pod, int]]) -> None:
    """Pods that go at one time go together, and their replacements are ready before the next timer runs out."""
    by_delay = defaultdict(list)
    for pod, after in due:
        by_delay[after].append(controllers.replicas.of(pod))
    for after, replicas in sorted(by_delay.items()):
        left = [each for each in replicas if not each.is_displaced]
        for replica in left:
            replica.by_taint = replica.original.spec.node_name in controllers.setup.change.taints_on
        controllers.evict_together(left, after)
        controllers.await_termination()
