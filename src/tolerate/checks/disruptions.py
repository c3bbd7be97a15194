"""Removals that are no taint evictions: the kubelet, preemption, drains and plain deletions."""

import re

from tolerate.checks.node_health import PRESSURES
from tolerate.checks.registry import About, cause
from tolerate.checks.remedies import describing, fix_first, may_tolerate, tolerate
from tolerate.checks.timers import timers_on
from tolerate.cluster.events import clock, latest, quote, timeline
from tolerate.cluster.pod_history import Evictor, PodHistory
from tolerate.kube.events import Event
from tolerate.kube.messages import understood
from tolerate.kube.pods import Pod
from tolerate.kube.taints import NO_SCHEDULE, Taint
from tolerate.platforms.catalogue import KEEP_ANNOTATIONS, TaintClass
from tolerate.results.findings import Certainty, Diagnosis, Remedy, Steps, UpstreamCause
from tolerate.scheduler.matching import first_match
from tolerate.simulate.simulation import Simulation

_NO_TOLERATION = "A toleration would not prevent this."
_LOW_ON = re.compile(r"low on resource: \[?([\w-]+)|condition: \[(\w+)")
_REFUSALS = re.compile(r"OutOf.+|NodeAffinity|NodePorts|Taint\w*|UnexpectedAdmissionError|PodOS\w+")
_DISK_PRESSURE = Taint("node.kubernetes.io/disk-pressure", "", NO_SCHEDULE)


@cause("evicted-by-kubelet", about=About.ENDED, rank=10)
def kubelet_eviction(state: Simulation, history: PodHistory) -> Steps:
    status, event = history.pod.status, latest(history.events, "Evicted")
    if history.evictor is not Evictor.KUBELET:
        return
    said = understood(event.message if event and status.reason != "Evicted" else status.message)
    low = _LOW_ON.search(said)
    resource = (low[1] or PRESSURES.get(low[2], low[2])) if low else "ephemeral-storage"
    evidence = [f"the kubelet says: {said[:500]}"]
    for taint in history.node.taints if history.node else ():
        if state.taints.class_of(taint) is TaintClass.PRESSURE:
            evidence.append(f"the taint {taint} is a symptom: it bars new pods and evicts none")
    if low:
        why = f"the node ran low ({resource})"
        text = f"Free or add {resource} on the node, and give the pod a request and a limit that match its use."
    else:
        why, text = "it broke a limit of its own", f"Raise its {resource} limit, or make it use less."
    if not history.is_daemon and (wildcard := first_match(history.pod.spec.tolerations, _DISK_PRESSURE)):
        evidence.append(
            f"its toleration {wildcard} matches the pressure taints, so each replacement can land there too"
        )
        text += " Narrow that toleration, so that replacements go elsewhere."
    yield Diagnosis(
        code="evicted-by-kubelet",
        severity="warning" if history.gone else "error",
        subject=history.subject,
        message=f"The kubelet on {history.node_name} evicted it because {why}. No taint did this.",
        evidence=tuple(evidence),
        remedy=Remedy("set-resources", history.owner, f"{text} {_NO_TOLERATION}"),
    )


@cause("refused-by-kubelet", about=About.ENDED, rank=15)
def kubelet_refusal(state: Simulation, history: PodHistory) -> Steps:
    status, workload = history.pod.status, history.workload
    if not _REFUSALS.fullmatch(status.reason):
        return
    remedy = Remedy("review", history.owner, "Let the scheduler place it, and delete the failed pod.")
    how = "it was bound there"
    if workload and workload.controller and workload.template.spec.node_name:
        how = "its template's nodeName put it there, past the scheduler, as it will each replacement"
        remedy = Remedy(
            "change-selector", history.owner, "Replace nodeName with a nodeSelector, and delete the failed pods."
        )
    taints = [timer.taint for timer in timers_on(history) if timer.toleration is None]
    if status.reason.startswith("Taint") and taints and history.node and workload:
        if any(state.taints.is_transient(taint) for taint in taints):
            yield UpstreamCause(history.node.ref)
            remedy = fix_first(history.owner, history.node.ref)
        elif workload.template.spec.node_name and may_tolerate(state, workload, history.pod.spec, taints[0]):
            remedy = tolerate(state, workload, taints)
    yield Diagnosis(
        code="refused-by-kubelet",
        severity="error",
        subject=history.subject,
        message=f"The kubelet on {history.node_name} refused to run it ({status.reason}), though {how}.",
        evidence=(
            f"the kubelet says: {understood(status.message)[:500]}",
            *(f"it does not tolerate {taint}" for taint in taints),
        ),
        remedy=remedy,
    )


@cause("preempted", about=About.ENDED, rank=20)
def preemption(state: Simulation, history: PodHistory) -> Steps:
    event = latest(history.events, "Preempted", "Preempting")
    if history.evictor is not Evictor.PREEMPTION:
        return
    evidence = [*quote(event), *filter(None, [understood(history.pod.disruption.message)])]
    priority = history.pod.spec.priority or 0
    neighbours = state.snapshot.pods_on.get(history.pod.spec.node_name, ()) if history.pod.spec.node_name else ()
    higher = [pod for pod in neighbours if (pod.spec.priority or 0) > priority]
    named = [pod for pod in (*neighbours, *state.snapshot.pods_on.get("", ())) if event and _names(event, pod)]
    # Every node has DaemonSet pods of a high priority, so only a new one is a suspect.
    suspects = [pod for pod in higher if not state.snapshot.workload_of(pod).is_daemon_set or _is_newer(pod, history)]
    for pod in named or suspects[:2]:
        rank = f"priority {pod.spec.priority} ({pod.spec.priority_class_name or 'no class'})"
        evidence.append(f"{pod.ref} {'took its place' if named else 'runs there'}, with {rank} against its {priority}")
    yield Diagnosis(
        code="preempted",
        severity="warning",
        subject=history.subject,
        message=f"Preempted on {history.node_name}, to make room for a pod of higher priority. No taint did this.",
        evidence=tuple(evidence),
        remedy=Remedy("add-nodes", history.owner, f"Add capacity, or give it a higher PriorityClass. {_NO_TOLERATION}"),
    )


def _is_newer(pod: Pod, history: PodHistory) -> bool:
    born = pod.metadata.creation_timestamp
    return bool(born and history.bound_at and born > history.bound_at)


def _names(event: Event, pod: Pod) -> bool:
    uid, said = pod.metadata.uid, understood(event.message)
    return bool(uid and uid in said) or f"{pod.namespace}/{pod.name} " in said


@cause("drained", about=About.ENDED, rank=25)
def drain(state: Simulation, history: PodHistory) -> Steps:
    if history.evictor is Evictor.EVICTION_API:
        yield _drained(state, history, "proven")


def _drained(state: Simulation, history: PodHistory, certainty: Certainty) -> Diagnosis:
    event = history.removal
    by = f" by {event.source.component}" if event and event.source.component else ""
    evidence = [*timeline((history.deleted_at, "deleted")), *quote(event), *state.histories.signs_of_drain(history)]
    if history.pod.disruption.reason:
        evidence.append(f"its DisruptionTarget condition says {history.pod.disruption.reason}")
    if event and history.node and "descheduler" in understood(event.message):
        barring = [taint for taint in history.node.taints if not first_match(history.pod.spec.tolerations, taint)]
        evidence += [f"a descheduler may act on {taint}, which it does not tolerate" for taint in barring]
    return Diagnosis(
        code="drained",
        severity="warning",
        certainty=certainty,
        subject=history.subject,
        message=(
            f"Evicted from {history.node_name}{by} through the Eviction API, as in a drain, scale-down or "
            "consolidation. That is no taint eviction."
        ),
        evidence=tuple(evidence),
        remedy=Remedy(
            "add-budget",
            history.owner,
            "To limit this, use a PodDisruptionBudget, or the autoscaler's annotation "
            f"({', '.join(KEEP_ANNOTATIONS)}). {_NO_TOLERATION}",
        ),
    )


@cause("node-shut-down", about=About.ENDED, rank=30)
def node_lost(state: Simulation, history: PodHistory) -> Steps:
    status = history.pod.status
    if history.evictor is Evictor.NODE_LOSS:
        yield Diagnosis(
            code="node-shut-down",
            severity="warning",
            subject=history.subject,
            message=f"It ended because node {history.node_name} shut down or was removed. No taint did this.",
            evidence=tuple(
                filter(None, [understood(status.message)[:500], understood(history.pod.disruption.message)])
            ),
            remedy=Remedy(
                "none", history.owner, f"Run more replicas, or use nodes that are not reclaimed. {_NO_TOLERATION}"
            ),
        )


@cause("evicted-by-device-taint", about=About.ENDED, rank=35)
def device_taint(state: Simulation, history: PodHistory) -> Steps:
    if history.evictor is Evictor.DEVICE_TAINT:
        text = "Find the taint in a DeviceTaintRule or a ResourceSlice. Repair the device, or tolerate it in the claim."
        yield Diagnosis(
            code="evicted-by-device-taint",
            severity="warning" if history.gone else "error",
            subject=history.subject,
            message=f"Evicted from {history.node_name} by a NoExecute taint on its device, not on the node.",
            evidence=timeline((history.deleted_at, "deleted")) + history.eviction_record,
            remedy=Remedy("review", history.owner, f"{text} A pod's tolerations do not apply to devices."),
        )


@cause("deleted", "drained", "stuck-terminating", about=About.ENDED, rank=90)
def deletion(state: Simulation, history: PodHistory) -> Steps:
    """What is left when nothing else accounts for it."""
    deadline, node = history.pod.metadata.deletion_timestamp, history.node
    if not (history.gone or deadline):
        return
    if node and state.taints.is_dead(node):
        yield UpstreamCause(node.ref)
    elif state.histories.signs_of_drain(history):
        yield _drained(state, history, "inferred")
        return
    if deadline and (state.snapshot.now - deadline).total_seconds() > 60:
        yield Diagnosis(
            code="stuck-terminating",
            severity="warning",
            subject=history.subject,
            message=f"Its grace period ended at {clock(deadline)}, but its kubelet or a finalizer still holds it.",
            remedy=describing("review", history.pod.ref, "Check its node and its finalizers."),
        )
        return
    event = latest(history.events, "SuccessfulDelete")
    by = "Its own controller deleted it, as in a rollout or scale-down" if event else "It was deleted"
    yield Diagnosis(
        code="deleted",
        severity="info",
        certainty="proven" if event else "inferred",
        subject=history.subject,
        message=f"{by}. Nothing that was read points to an eviction.",
        evidence=timeline((history.bound_at, f"scheduled to {history.node_name}"), (history.deleted_at, "deleted"))
        + quote(event),
        remedy=Remedy("none", history.owner, "The API server's audit log says who asked for it."),
    )
