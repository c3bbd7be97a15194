"""A pod that is not ready: for lack of an address, a mount, Service routing or DNS, or for a reason of its own."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tolerate.checks.daemonsets import abandoned
from tolerate.checks.registry import About, cause
from tolerate.checks.remedies import describing, fix_first, kubectl
from tolerate.cluster.events import latest, quote
from tolerate.cluster.pod_history import PodHistory
from tolerate.cluster.services import uses_cluster_dns
from tolerate.cluster.state import per_state
from tolerate.kube.base import condition
from tolerate.kube.messages import REMOVED, understood
from tolerate.kube.workloads import Workload
from tolerate.platforms import roles
from tolerate.platforms.catalogue import CREDENTIAL_ADDRESSES, Provides
from tolerate.platforms.roles import DEVICE_PLUGIN
from tolerate.results.findings import Diagnosis, Remedy, Steps, UpstreamCause
from tolerate.scheduler.resources import port_on_host
from tolerate.scheduler.volumes import claimed_volumes
from tolerate.simulate.simulation import Simulation

NO_ADDRESS = re.compile(r"network is not ready|\bcni\b|(setup|set up) .{0,200}network|assign an IP|NetworkPlugin", re.I)
NO_DRIVER = re.compile(r"driver name ([\w.-]{1,63}) not found|does not contain driver ([\w.-]{1,63})")
NO_CREDENTIALS = re.compile("|".join(map(re.escape, (*CREDENTIAL_ADDRESSES, "credential"))), re.I)
NO_SECRET = re.compile(r'(secret|configmap) "[^"]+" not found')
# A part of a host name, path or address. A plain word of a message may match a workload's name by chance.
_ADDRESS_PART = re.compile(r"(?<=[/:])[\w-]+|(?<![\w-])[\w-]+(?=[/:.]\w)")
_MOUNT_REASONS = ("FailedMount", "FailedAttachVolume")
_NETWORK_REASONS = ("FailedCreatePodSandBox", "NetworkNotReady")
_FAILED_WAIT = re.compile("BackOff|Err")
_NO_ADDRESSES = re.compile(r"failed to assign an IP address|no IP addresses available|range is full", re.I)


class Need(NamedTuple):
    provider: Workload
    # Completes "It ...".
    lack: str
    proven: bool = False


@cause("dependency-missing", "csi-driver-missing", about=About.FAILING, rank=60)
def unserved(state: Simulation, history: PodHistory) -> Steps:
    """The first thing that it needs whose provider is absent, in the order in which a pod comes to need them."""
    for provider, lack, proven in _needs(state, history):
        if provider is history.workload or not _is_absent(state, history, provider):
            continue
        where = f" on {history.node_name}" if provider.is_daemon_set else ""
        yield UpstreamCause(provider.ref, history.pod.spec.node_name if provider.is_daemon_set else "")
        yield Diagnosis(
            code="dependency-missing",
            severity="warning" if history.pod.ready else "error",
            certainty="proven" if proven else "inferred",
            subject=history.subject,
            message=f"It {lack}, because {provider.ref} has no ready pod{where}.",
            evidence=() if history.pod.ready else quote(latest(history.events, *_MOUNT_REASONS, *_NETWORK_REASONS)),
            remedy=fix_first(history.subject, provider.ref),
        )
        return
    if not history.pod.ready and (found := NO_DRIVER.search(history.complaints)):
        yield Diagnosis(
            code="csi-driver-missing",
            severity="error",
            subject=history.subject,
            message=(
                "It cannot mount its volume: "
                f"the CSI driver {found[1] or found[2]} is not registered on {history.node_name}."
            ),
            evidence=quote(latest(history.events, *_MOUNT_REASONS)),
            remedy=describing(
                "install", history.pod.ref, "Install the driver, or read the logs of its pod on that node."
            ),
        )


def _is_absent(state: Simulation, history: PodHistory, provider: Workload) -> bool:
    if not provider.is_daemon_set:
        return state.is_down(provider)
    if pod := state.pod_on(provider, history.pod.spec.node_name):
        return not pod.ready
    # With no pod, a taint or its own count must say so: a dump may just have left the pod out.
    here = state.index.named([history.pod.spec.node_name])
    if state.barriers(provider, here):
        return True
    status = provider.controller.status if provider.controller else None
    return (
        not history.pod.ready
        and status is not None
        and (status.number_available < status.desired_number_scheduled or not _selects(state, provider, history))
    )


def _selects(state: Simulation, provider: Workload, history: PodHistory) -> bool:
    return bool(state.selected(provider) & state.index.named([history.pod.spec.node_name]))


def _needs(state: Simulation, history: PodHistory) -> Iterator[Need]:
    def local(candidates: list[Workload]) -> list[Workload]:
        here = state.index.named([history.pod.spec.node_name])
        return [each for each in candidates if _selects(state, each, history) or abandoned(state, each) & here]

    pod, said = history.pod, history.complaints
    starting = pod.status.phase == "Pending"
    if starting:
        yield from _storage(state, history)
        if absent := NO_SECRET.search(said):
            controllers = _waiting_set_up_jobs(state).get(pod.namespace, ())
            yield from (Need(job, f"lacks a {absent[1]} that a Job seems meant to make") for job in controllers)
    if not pod.spec.host_network:
        networks, stuck = state.agents.with_role(roles.POD_NETWORK), starting and bool(NO_ADDRESS.search(said))
        if stuck and not networks:
            networks = [each for each in state.daemon_sets if each.template.spec.host_network]
        lack = "gets no IP address" if starting else "may lose its network, and would get no IP address on a restart"
        yield from (Need(each, lack, stuck) for each in local(networks) or (networks if stuck else []))
    if starting and not said:
        return
    yield from (
        Need(each, "cannot rely on ClusterIP Services") for each in local(state.agents.with_role(roles.SERVICE_ROUTING))
    )
    if not pod.ready:
        yield from (Need(each, "seems to need an agent on its node") for each in local(_agents_named(state, history)))
    is_dns = history.workload is not None and state.roles.get(history.workload.ref) is roles.CLUSTER_DNS
    if uses_cluster_dns(pod.spec) and not starting and not is_dns:
        servers = state.agents.with_role(roles.CLUSTER_DNS)
        servers = servers if all(map(state.is_down, servers)) else []
        yield from (
            Need(each, "cannot resolve names") for each in local(state.agents.with_role(roles.NODE_DNS_CACHE)) + servers
        )


@per_state
def _waiting_set_up_jobs(state: Simulation) -> dict[str, list[Workload]]:
    """By namespace. A chart often passes tolerations to its main workload, and forgets these."""
    jobs = (each for ref, each in state.snapshot.workloads.items() if ref.kind == "Job")
    found: dict[str, list[Workload]] = {}
    for job in jobs:
        if any(not pod.spec.node_name for pod in job.pods):
            found.setdefault(job.ref.namespace, []).append(job)
    return found


def _storage(state: Simulation, history: PodHistory) -> Iterator[Need]:
    named = NO_DRIVER.search(history.complaints)
    event = latest(history.events, *_MOUNT_REASONS)
    sources = [volume.csi for volume in history.pod.spec.volumes]
    sources += [volume.spec.csi for _, volume in claimed_volumes(state.snapshot, history.pod) if volume]
    drivers = [named[1] or named[2]] if named else [source.driver for source in sources if source]
    plugins = state.agents.with_role(roles.CSI_NODE)
    for driver in drivers:
        own = state.agents.serving(plugins, driver)
        local = [each for each in own or (plugins if named else []) if _selects(state, each, history)]
        for plugin in local or own:
            yield Need(plugin, f"cannot mount its volume of the CSI driver {driver}", bool(named and own))
    if event and event.reason == "FailedAttachVolume":
        controllers = state.agents.with_role(roles.CSI_CONTROLLER)
        own = [each for driver in drivers for each in state.agents.serving(controllers, driver)]
        yield from (Need(each, "cannot have its volume attached") for each in own or controllers)


def address_parts(text: str) -> set[str]:
    """A snapshot lists those that it keeps after the mark of what it removed."""
    kept = (line.partition(REMOVED)[2] for line in text.splitlines())
    return {*_ADDRESS_PART.findall(text), *re.findall(r"[\w-]+", " ".join(kept))}


def _agents_named(state: Simulation, history: PodHistory) -> list[Workload]:
    """DaemonSets whose name or port is in an address in its errors, or that share a host folder with it."""
    words = address_parts(history.complaints)
    folders = _host_paths(history.workload) if history.workload else set()
    found = (
        [each for each in state.agents.providing(Provides.CREDENTIALS) if each.is_daemon_set]
        if NO_CREDENTIALS.search(history.complaints)
        else []
    )
    for agent in state.daemon_sets:
        spec = agent.template.spec
        ports = {port_on_host(spec, port) for container in spec.containers for port in container.ports}
        if {agent.ref.name, *(str(port) for port in ports if port > 1024)} & words or folders & _host_paths(agent):
            found.append(agent)
    return found


def _host_paths(workload: Workload) -> set[str]:
    """Those deep enough to belong to one program."""
    paths = (volume.host_path.path.rstrip("/") for volume in workload.template.spec.volumes if volume.host_path)
    return {
        path
        for path in paths
        if re.search(r"/run/[^.]+", path) and not path.endswith((".lock", "docker.sock", "containerd.sock"))
    }


@cause("pod-not-ready", about=About.FAILING, rank=90)
def not_ready(state: Simulation, history: PodHistory) -> Steps:
    pod = history.pod
    if pod.ready or pod.status.phase == "Succeeded" or (pod.status.phase == "Running" and not pod.status.conditions):
        return
    if history.node and condition(history.node.status.conditions, "Ready").status == "False":
        yield UpstreamCause(history.node.ref)
    states, crashed, out_of_memory, backing_off = [], False, False, False
    for container in pod.status.containers:
        end = container.state.terminated or container.last_state.terminated
        parts = [container.state.waiting.reason] if container.state.waiting else []
        if end and end.exit_code:
            parts.append(f"last ended with {end.reason or 'an error'}, exit code {end.exit_code}")
            crashed, out_of_memory = True, out_of_memory or end.reason == "OOMKilled"
        if parts and not container.ready:
            states.append(f"container {container.name}: {', '.join(parts)}")
            backing_off |= bool(container.state.waiting and _FAILED_WAIT.search(container.state.waiting.reason))
    # Other Events can repeat a container's arguments or output.
    event = latest(history.events, "FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox", "NetworkNotReady")
    text = "Raise its memory limit: it was killed for exceeding it." if out_of_memory else "Read its logs and Events."
    if crashed and not out_of_memory and history.workload and state.roles.get(history.workload.ref) is DEVICE_PLUGIN:
        text += " If this node has no such device, give it a nodeSelector: a toleration does not confine it."
    if event and _NO_ADDRESSES.search(understood(event.message)):
        text = "Its node or subnet has run out of IP addresses. Free or add some, or lower the node's maxPods."
    yield Diagnosis(
        code="pod-not-ready",
        severity="error" if crashed or event or backing_off else "warning",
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
