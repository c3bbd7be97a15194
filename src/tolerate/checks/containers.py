"""A pod that is not ready for a reason of its own. No taint has a part in it, and the answer says so."""

import re

from tolerate.checks.registry import About, cause
from tolerate.checks.remedies import kubectl
from tolerate.cluster.events import latest, quote
from tolerate.cluster.pod_history import PodHistory
from tolerate.kube.base import condition
from tolerate.kube.messages import understood
from tolerate.platforms.roles import DEVICE_PLUGIN
from tolerate.results.diagnoses import Diagnosis, Steps, UpstreamCause
from tolerate.results.findings import Remedy
from tolerate.simulate.simulation import Simulation

_NO_ADDRESSES = re.compile(r"failed to assign an IP address|no IP addresses available|range is full", re.I)


@cause("pod-not-ready", about=About.FAILING, rank=90)
def not_ready(state: Simulation, history: PodHistory) -> Steps:
    pod = history.pod
    if pod.ready or pod.status.phase == "Succeeded" or (pod.status.phase == "Running" and not pod.status.conditions):
        return
    if history.node and condition(history.node.status.conditions, "Ready").status == "False":
        yield UpstreamCause(history.node.ref)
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
    event = latest(history.events, "FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox", "NetworkNotReady")
    failing = crashed or event or any("BackOff" in state or "Err" in state for state in states)
    text = "Raise its memory limit: it was killed for exceeding it." if out_of_memory else "Read its logs and Events."
    if crashed and not out_of_memory and history.workload and state.roles.get(history.workload.ref) is DEVICE_PLUGIN:
        text += " If this node has no such device, give it a nodeSelector: a toleration does not confine it."
    if event and _NO_ADDRESSES.search(understood(event.message)):
        text = "Its node or subnet has run out of IP addresses. Free or add some, or lower the node's maxPods."
    yield Diagnosis(
        code="pod-not-ready",
        severity="error" if failing else "warning",
        subject=history.subject,
        message=(
            f"{'Failed' if pod.finished else 'Not ready'} on {history.node_name}. "
            "Nothing points to a taint or toleration."
        ),
        evidence=(*states, *quote(event), *(["a probe fails"] if latest(history.events, "Unhealthy") else [])),
        remedy=Remedy(
            "review",
            history.subject,
            text,
            kubectl("logs", pod.ref, "--all-containers") if crashed else kubectl("describe", pod.ref),
        ),
    )
