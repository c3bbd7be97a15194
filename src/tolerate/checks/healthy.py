"""Nothing is wrong. Say so, and say what the taints and tolerations at hand do and do not do."""

from collections.abc import Iterator

from tolerate.checks.near_misses import near_miss
from tolerate.cluster.events import latest
from tolerate.cluster.pod_history import PodHistory
from tolerate.kube.messages import understood
from tolerate.kube.nodes import Node
from tolerate.kube.taints import NO_EXECUTE, NO_SCHEDULE, PREFER_NO_SCHEDULE
from tolerate.kube.wording import count, some
from tolerate.kube.workloads import Workload
from tolerate.results.findings import Diagnosis, Remedy
from tolerate.scheduler.matching import first_match
from tolerate.simulate.simulation import Simulation

_NONE_NEEDED = (
    "None is needed. A toleration allows a pod onto a tainted node, but does not attract it there: "
    "that takes a nodeSelector or node affinity as well."
)
_EFFECTS = {
    NO_EXECUTE: "evicts and bars the pods that do not tolerate it",
    NO_SCHEDULE: "bars new pods that do not tolerate it, and leaves running ones alone",
    PREFER_NO_SCHEDULE: "is only a preference, and bars nothing",
}


def healthy_pod(state: Simulation, history: PodHistory) -> Diagnosis:
    summary = "has completed" if history.pod.finished else f"is running and ready on {history.node_name}"
    return _nothing_wrong(history.subject, f"it {summary}", [*_why_here(history), *_other_taints(state, history)])


def healthy_workload(state: Simulation, workload: Workload, histories: list[PodHistory]) -> Diagnosis:
    notes = {note: None for history in histories for note in (*_why_here(history), *_other_taints(state, history))}
    nodes = sorted({pod.spec.node_name for pod in workload.pods})
    summary = (
        f"it has {count(len(workload.pods), 'ready pod')}, on {some(nodes)}" if nodes else "it wants no pod just now"
    )
    return _nothing_wrong(str(workload.ref), summary, list(notes)[:8])


def healthy_node(node: Node, histories: list[PodHistory]) -> Diagnosis:
    notes = [f"{taint} {_EFFECTS.get(taint.effect, 'has no known effect')}" for taint in node.taints]
    notes += [f"{history.subject}: {note}" for history in histories for note in _why_here(history)][:8]
    return _nothing_wrong(str(node.ref), f"it is ready, with {count(len(node.taints), 'taint')}", notes)


def _nothing_wrong(subject: str, state: str, notes: list[str]) -> Diagnosis:
    return Diagnosis(
        code="nothing-wrong",
        severity="info",
        subject=subject,
        message=f"Nothing is wrong: {state}.",
        evidence=tuple(notes),
        remedy=Remedy("none", subject, _NONE_NEEDED),
    )


def _why_here(history: PodHistory) -> Iterator[str]:
    pod, template = history.pod, history.workload.template.spec if history.workload else history.pod.spec
    for taint in history.node.scheduling_taints if history.node else ():
        if match := first_match(pod.spec.tolerations, taint):
            if match not in template.tolerations:
                origin = "the DaemonSet controller adds" if history.is_daemon else "admission or a patch added"
            else:
                origin = "is its own" if match.key else "has no key, and so matches every key"
            yield f"{taint} on {history.node_name} is tolerated by {match}, which {origin}"
        elif pod.mirror:
            yield f"it is a static pod, which the kubelet runs whatever the taints, {taint} included"
        elif taint.effect == PREFER_NO_SCHEDULE:
            yield f"{taint} on {history.node_name} {_EFFECTS[taint.effect]}"
        elif template.node_name and history.workload and history.workload.controller:
            yield f"it sets nodeName, which bypasses the scheduler and so {taint}"
        else:
            yield (
                f"{taint} on {history.node_name} evicts nothing: the pod was there first, or was bound by nodeName. "
                "The scheduler would not put a replacement there"
            )
    if waited := latest(history.events, "FailedScheduling"):
        yield f"it had to wait at first, which is over: {understood(waited.message)[:200]}"
    if latest(history.events, "TaintManagerEviction"):
        yield "the Event TaintManagerEviction says Cancelling deletion: a timer was stopped, and nothing was evicted"


def _other_taints(state: Simulation, history: PodHistory) -> Iterator[str]:
    tolerations = history.pod.spec.tolerations
    others = [taint for taint in state.index.taints if not history.node or taint not in history.node.scheduling_taints]
    for taint in others[:20]:
        if (match := first_match(tolerations, taint)) and match.toleration_seconds is None:
            yield f"it may also run on {state.spell(state.index.taints[taint])}, as it tolerates {taint}, but need not"
        elif (miss := near_miss(state, tolerations, taint)) and miss.slip:
            yield f"as for {taint} on {state.spell(state.index.taints[taint])}: {miss.text}"
