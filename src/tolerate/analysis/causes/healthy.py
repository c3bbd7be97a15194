"""Nothing is wrong. Say so, and say what the taints and tolerations at hand do and do not do."""

from collections.abc import Iterator

from tolerate.analysis.causes.case import Case
from tolerate.analysis.causes.evidence import latest
from tolerate.analysis.causes.lives import Life
from tolerate.analysis.causes.near_misses import near_miss
from tolerate.model.diagnoses import Diagnosis
from tolerate.model.findings import Remedy
from tolerate.model.messages import understood
from tolerate.model.nodes import Node
from tolerate.model.taints import NO_EXECUTE, NO_SCHEDULE, PREFER_NO_SCHEDULE
from tolerate.model.wording import count, some
from tolerate.model.workloads import Workload
from tolerate.rules.matching import first_match

_LESSON = (
    "None is needed. A toleration allows a pod onto a tainted node, but does not attract it there: "
    "that takes a nodeSelector or node affinity as well."
)
_EFFECTS = {
    NO_EXECUTE: "evicts and bars the pods that do not tolerate it",
    NO_SCHEDULE: "bars new pods that do not tolerate it, and leaves running ones alone",
    PREFER_NO_SCHEDULE: "is only a preference, and bars nothing",
}


def healthy_pod(case: Case, life: Life) -> Diagnosis:
    state = "has completed" if life.pod.finished else f"is running and ready on {life.node_name}"
    return _fine(life.subject, f"it {state}", [*_why_here(life), *_elsewhere(case, life)])


def healthy_workload(case: Case, workload: Workload, lives: list[Life]) -> Diagnosis:
    notes = {note: None for life in lives for note in (*_why_here(life), *_elsewhere(case, life))}
    nodes = sorted({pod.spec.node_name for pod in workload.pods})
    state = (
        f"it has {count(len(workload.pods), 'ready pod')}, on {some(nodes)}" if nodes else "it wants no pod just now"
    )
    return _fine(str(workload.ref), state, list(notes)[:8])


def healthy_node(node: Node, lives: list[Life]) -> Diagnosis:
    notes = [f"{taint} {_EFFECTS.get(taint.effect, 'has no known effect')}" for taint in node.taints]
    notes += [f"{life.subject}: {note}" for life in lives for note in _why_here(life)][:8]
    return _fine(str(node.ref), f"it is ready, with {count(len(node.taints), 'taint')}", notes)


def _fine(subject: str, state: str, notes: list[str]) -> Diagnosis:
    return Diagnosis(
        code="nothing-wrong",
        severity="info",
        subject=subject,
        message=f"Nothing is wrong: {state}.",
        evidence=tuple(notes),
        remedy=Remedy("none", subject, _LESSON),
    )


def _why_here(life: Life) -> Iterator[str]:
    pod, template = life.pod, life.workload.template.spec if life.workload else life.pod.spec
    for taint in life.node.scheduling_taints if life.node else ():
        if match := first_match(pod.spec.tolerations, taint):
            if match not in template.tolerations:
                origin = "the DaemonSet controller adds" if life.is_daemon else "admission or a patch added"
            else:
                origin = "is its own" if match.key else "has no key, and so matches every key"
            yield f"{taint} on {life.node_name} is tolerated by {match}, which {origin}"
        elif pod.mirror:
            yield f"it is a static pod, which the kubelet runs whatever the taints, {taint} included"
        elif taint.effect == PREFER_NO_SCHEDULE:
            yield f"{taint} on {life.node_name} {_EFFECTS[taint.effect]}"
        elif template.node_name and life.workload and life.workload.controller:
            yield f"it sets nodeName, which bypasses the scheduler and so {taint}"
        else:
            yield (
                f"{taint} on {life.node_name} evicts nothing: the pod was there first, or was bound by nodeName. "
                "The scheduler would not put a replacement there"
            )
    if waited := latest(life.events, "FailedScheduling"):
        yield f"it had to wait at first, which is over: {understood(waited.message)[:200]}"
    if latest(life.events, "TaintManagerEviction"):
        yield "the Event TaintManagerEviction says Cancelling deletion: a timer was stopped, and nothing was evicted"


def _elsewhere(case: Case, life: Life) -> Iterator[str]:
    tolerations = life.pod.spec.tolerations
    others = [taint for taint in case.index.taints if not life.node or taint not in life.node.scheduling_taints]
    for taint in others[:20]:
        if (match := first_match(tolerations, taint)) and match.toleration_seconds is None:
            yield f"it may also run on {case.spell(case.index.taints[taint])}, as it tolerates {taint}, but need not"
        elif (miss := near_miss(case, tolerations, taint)) and miss.slip:
            yield f"as for {taint} on {case.spell(case.index.taints[taint])}: {miss.text}"
