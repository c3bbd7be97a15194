"""A pod that is not ready for a reason of its own. No taint has a part in it, and the answer says so."""

import re

from tolerate.analysis.causes.case import Case, Lead, Steps
from tolerate.analysis.causes.cures import kubectl
from tolerate.analysis.causes.duties import duty_of
from tolerate.analysis.causes.evidence import latest, quote
from tolerate.analysis.causes.lives import Life
from tolerate.analysis.roles import DEVICE_PLUGIN
from tolerate.model.base import condition
from tolerate.model.diagnoses import Diagnosis
from tolerate.model.findings import Remedy
from tolerate.model.messages import understood

_NO_ADDRESSES = re.compile(r"failed to assign an IP address|no IP addresses available|range is full", re.I)


def not_ready(case: Case, life: Life) -> Steps:
    pod = life.pod
    if pod.ready or pod.status.phase == "Succeeded" or (pod.status.phase == "Running" and not pod.status.conditions):
        return
    if life.node and condition(life.node.status.conditions, "Ready").status == "False":
        yield Lead(life.node.ref)
    states, crashed, out_of_memory = [], False, False
    for container in pod.status.containers:
        end = container.state.terminated or container.last_state.terminated
        parts = [container.state.waiting.reason] if container.state.waiting else []
        if end and end.exit_code:
            parts.append(f"last ended with {end.reason or 'an error'}, exit code {end.exit_code}")
            crashed, out_of_memory = True, out_of_memory or end.reason == "OOMKilled"
        if parts and not container.ready:
            states.append(f"container {container.name}: {', '.join(parts)}")
    # Other Events can repeat a container's arguments or output.
    event = latest(life.events, "FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox", "NetworkNotReady")
    failing = crashed or event or any("BackOff" in state or "Err" in state for state in states)
    text = "Raise its memory limit: it was killed for exceeding it." if out_of_memory else "Read its logs and Events."
    if crashed and not out_of_memory and life.workload and duty_of(case, life.workload) is DEVICE_PLUGIN:
        text += " If this node has no such device, give it a nodeSelector: a toleration does not confine it."
    if event and _NO_ADDRESSES.search(understood(event.message)):
        text = "Its node or subnet has run out of IP addresses. Free or add some, or lower the node's maxPods."
    yield Diagnosis(
        code="pod-not-ready",
        severity="error" if failing else "warning",
        subject=life.subject,
        message=(
            f"{'Failed' if pod.finished else 'Not ready'} on {life.node_name}. Nothing points to a taint or toleration."
        ),
        evidence=(*states, *quote(event), *(["a probe fails"] if latest(life.events, "Unhealthy") else [])),
        remedy=Remedy(
            "review",
            life.subject,
            text,
            kubectl("logs", pod.ref, "--all-containers") if crashed else kubectl("describe", pod.ref),
        ),
    )
