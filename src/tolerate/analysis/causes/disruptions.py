"""Removals that are no taint evictions: the kubelet, preemption, drains and plain deletions."""

import re

from tolerate.analysis.causes.case import Case, Lead, Steps
from tolerate.analysis.causes.cures import follows, kubectl, may_tolerate, tolerate
from tolerate.analysis.causes.evidence import clock, latest, quote, timeline
from tolerate.analysis.causes.lives import Life, signs_of_drain
from tolerate.analysis.causes.node_health import PRESSURES, is_dead
from tolerate.analysis.causes.taint_kinds import kind_of, passes
from tolerate.analysis.causes.timers import timers_on
from tolerate.model.diagnoses import Certainty, Diagnosis
from tolerate.model.events import Event
from tolerate.model.findings import Remedy
from tolerate.model.messages import understood
from tolerate.model.pods import Pod
from tolerate.model.taints import NO_SCHEDULE, Taint
from tolerate.rules.matching import first_match

_NO_CURE = "A toleration would not prevent this."
_BY_KUBELET = re.compile(r"low on resource|node had condition|ephemeral|emptydir|exceed", re.I)
_LOW_ON = re.compile(r"low on resource: \[?([\w-]+)|condition: \[(\w+)")
_REFUSALS = re.compile(r"OutOf.+|NodeAffinity|NodePorts|Taint\w*|UnexpectedAdmissionError|PodOS\w+")
_DISK_PRESSURE = Taint("node.kubernetes.io/disk-pressure", "", NO_SCHEDULE)
_SHUTDOWNS = ("Terminated", "Shutdown", "NodeShutdown")


def kubelet_eviction(case: Case, life: Life) -> Steps:
    status, event = life.pod.status, latest(life.events, "Evicted")
    if status.reason == "Evicted":
        said = understood(status.message)
    elif event and _BY_KUBELET.search(understood(event.message)):
        said = understood(event.message)
    else:
        return
    low = _LOW_ON.search(said)
    resource = (low[1] or PRESSURES.get(low[2], low[2])) if low else "ephemeral-storage"
    evidence = [f"the kubelet says: {said[:500]}"]
    for taint in life.node.taints if life.node else ():
        if kind_of(case, taint) == "pressure":
            evidence.append(f"the taint {taint} is a symptom: it bars new pods and evicts none")
    if low:
        why = f"the node ran low ({resource})"
        text = f"Free or add {resource} on the node, and give the pod a request and a limit that match its use."
    else:
        why, text = "it broke a limit of its own", f"Raise its {resource} limit, or make it use less."
    if not life.is_daemon and (blanket := first_match(life.pod.spec.tolerations, _DISK_PRESSURE)):
        evidence.append(f"its toleration {blanket} matches the pressure taints, so each replacement can land there too")
        text += " Narrow that toleration, so that replacements go elsewhere."
    yield Diagnosis(
        code="evicted-by-kubelet",
        severity="warning" if life.gone else "error",
        subject=life.subject,
        message=f"The kubelet on {life.node_name} evicted it because {why}. No taint did this.",
        evidence=tuple(evidence),
        remedy=Remedy("set-resources", life.owner, f"{text} {_NO_CURE}"),
    )


def kubelet_refusal(case: Case, life: Life) -> Steps:
    status, workload = life.pod.status, life.workload
    if not _REFUSALS.fullmatch(status.reason):
        return
    remedy = Remedy("review", life.owner, "Let the scheduler place it, and delete the failed pod.")
    how = "it was bound there"
    if workload and workload.controller and workload.template.spec.node_name:
        how = "its template's nodeName put it there, past the scheduler, as it will each replacement"
        remedy = Remedy(
            "change-selector", life.owner, "Replace nodeName with a nodeSelector, and delete the failed pods."
        )
    taints = [timer.taint for timer in timers_on(life) if timer.toleration is None]
    if status.reason.startswith("Taint") and taints and life.node and workload:
        if any(passes(case, taint) for taint in taints):
            yield Lead(life.node.ref)
            remedy = follows(life.owner, life.node.ref)
        elif workload.template.spec.node_name and may_tolerate(case, workload, life.pod.spec, taints[0]):
            remedy = tolerate(case, workload, taints)
    yield Diagnosis(
        code="refused-by-kubelet",
        severity="error",
        subject=life.subject,
        message=f"The kubelet on {life.node_name} refused to run it ({status.reason}), though {how}.",
        evidence=(
            f"the kubelet says: {understood(status.message)[:500]}",
            *(f"it does not tolerate {taint}" for taint in taints),
        ),
        remedy=remedy,
    )


def preemption(case: Case, life: Life) -> Steps:
    event = latest(life.events, "Preempted", "Preempting")
    if not (event or life.pod.disruption.reason.startswith("Preemption") or life.pod.status.reason == "Preempting"):
        return
    evidence = [*quote(event), *filter(None, [understood(life.pod.disruption.message)])]
    priority = life.pod.spec.priority or 0
    neighbours = case.snapshot.pods_on.get(life.pod.spec.node_name, ()) if life.pod.spec.node_name else ()
    higher = [pod for pod in neighbours if (pod.spec.priority or 0) > priority]
    named = [pod for pod in (*neighbours, *case.snapshot.pods_on.get("", ())) if event and _names(event, pod)]
    # Every node has DaemonSet pods of a high priority, so only a new one is a suspect.
    suspects = [pod for pod in higher if not case.workload_of(pod).is_daemon_set or _is_newer(pod, life)]
    for pod in named or suspects[:2]:
        rank = f"priority {pod.spec.priority} ({pod.spec.priority_class_name or 'no class'})"
        evidence.append(f"{pod.ref} {'took its place' if named else 'runs there'}, with {rank} against its {priority}")
    yield Diagnosis(
        code="preempted",
        severity="warning",
        subject=life.subject,
        message=f"Preempted on {life.node_name}, to make room for a pod of higher priority. No taint did this.",
        evidence=tuple(evidence),
        remedy=Remedy("add-nodes", life.owner, f"Add capacity, or give it a higher PriorityClass. {_NO_CURE}"),
    )


def _is_newer(pod: Pod, life: Life) -> bool:
    born = pod.metadata.creation_timestamp
    return bool(born and life.bound_at and born > life.bound_at)


def _names(event: Event, pod: Pod) -> bool:
    uid, said = pod.metadata.uid, understood(event.message)
    return bool(uid and uid in said) or f"{pod.namespace}/{pod.name} " in said


def drain(case: Case, life: Life) -> Steps:
    if life.pod.disruption.reason == "EvictionByEvictionAPI" or (life.removal and not life.evicted_by_taint):
        yield _drained(case, life, "proven")


def _drained(case: Case, life: Life, certainty: Certainty) -> Diagnosis:
    event = life.removal
    by = f" by {event.source.component}" if event and event.source.component else ""
    evidence = [*timeline((life.deleted_at, "deleted")), *quote(event), *signs_of_drain(case, life)]
    if life.pod.disruption.reason:
        evidence.append(f"its DisruptionTarget condition says {life.pod.disruption.reason}")
    if event and life.node and "descheduler" in understood(event.message):
        barring = [taint for taint in life.node.taints if not first_match(life.pod.spec.tolerations, taint)]
        evidence += [f"a descheduler may act on {taint}, which it does not tolerate" for taint in barring]
    return Diagnosis(
        code="drained",
        severity="warning",
        certainty=certainty,
        subject=life.subject,
        message=(
            f"Evicted from {life.node_name}{by} through the Eviction API, as in a drain, scale-down or "
            "consolidation. That is no taint eviction."
        ),
        evidence=tuple(evidence),
        remedy=Remedy(
            "add-budget",
            life.owner,
            "To limit this, use a PodDisruptionBudget, or the autoscaler's annotation (karpenter.sh/do-not-disrupt, "
            f"cluster-autoscaler.kubernetes.io/safe-to-evict). {_NO_CURE}",
        ),
    )


def node_lost(case: Case, life: Life) -> Steps:
    status = life.pod.status
    if status.reason in (*_SHUTDOWNS, "NodeLost") or life.pod.disruption.reason in (
        "DeletionByPodGC",
        "TerminationByKubelet",
    ):
        yield Diagnosis(
            code="node-shut-down",
            severity="warning",
            subject=life.subject,
            message=f"It ended because node {life.node_name} shut down or was removed. No taint did this.",
            evidence=tuple(filter(None, [understood(status.message)[:500], understood(life.pod.disruption.message)])),
            remedy=Remedy("none", life.owner, f"Run more replicas, or use nodes that are not reclaimed. {_NO_CURE}"),
        )


def deletion(case: Case, life: Life) -> Steps:
    """What is left when nothing else accounts for it."""
    deadline, node = life.pod.metadata.deletion_timestamp, life.node
    if not (life.gone or deadline):
        return
    if node and is_dead(case, node):
        yield Lead(node.ref)
    elif signs_of_drain(case, life):
        yield _drained(case, life, "inferred")
        return
    if deadline and (case.snapshot.now - deadline).total_seconds() > 60:
        yield Diagnosis(
            code="stuck-terminating",
            severity="warning",
            subject=life.subject,
            message=f"Its grace period ended at {clock(deadline)}, but its kubelet or a finalizer still holds it.",
            remedy=Remedy(
                "review", life.subject, "Check its node and its finalizers.", kubectl("describe", life.pod.ref)
            ),
        )
        return
    event = latest(life.events, "SuccessfulDelete")
    by = "Its own controller deleted it, as in a rollout or scale-down" if event else "It was deleted"
    yield Diagnosis(
        code="deleted",
        severity="info",
        certainty="proven" if event else "inferred",
        subject=life.subject,
        message=f"{by}. Nothing that was read points to an eviction.",
        evidence=timeline((life.bound_at, f"scheduled to {life.node_name}"), (life.deleted_at, "deleted"))
        + quote(event),
        remedy=Remedy("none", life.owner, "The API server's audit log says who asked for it."),
    )
