"""A pod that lacks what a system workload gives it: an address, a mount, Service routing or DNS."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from tolerate.checks.daemonsets import abandoned
from tolerate.checks.registry import About, cause
from tolerate.checks.remedies import follows, kubectl
from tolerate.cluster.events import latest, quote
from tolerate.cluster.pod_history import PodHistory
from tolerate.cluster.services import uses_cluster_dns
from tolerate.kube.workloads import Workload
from tolerate.platforms import roles
from tolerate.platforms.catalogue import Provides
from tolerate.results.diagnoses import Diagnosis, Steps, UpstreamCause
from tolerate.results.findings import Remedy
from tolerate.scheduler.resources import port_on_host
from tolerate.scheduler.volumes import claimed_volumes
from tolerate.simulate.simulation import Simulation

NO_ADDRESS = re.compile(r"network is not ready|\bcni\b|(setup|set up) .{0,200}network|assign an IP|NetworkPlugin", re.I)
NO_DRIVER = re.compile(r"driver name ([\w.-]{1,63}) not found|does not contain driver ([\w.-]{1,63})")
NO_CREDENTIALS = re.compile(r"169\.254\.170\.23|169\.254\.169\.254|credential", re.I)
NO_SECRET = re.compile(r'(secret|configmap) "[^"]+" not found')
_MOUNT_REASONS = ("FailedMount", "FailedAttachVolume")
_NETWORK_REASONS = ("FailedCreatePodSandBox", "NetworkNotReady")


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
            remedy=follows(history.subject, provider.ref),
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
            remedy=Remedy(
                "install",
                history.subject,
                "Install the driver, or read the logs of its pod on that node.",
                kubectl("describe", history.pod.ref),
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
            makers = _waiting_set_up_jobs(state).get(pod.namespace, ())
            yield from (Need(job, f"lacks a {absent[1]} that a Job seems meant to make") for job in makers)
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


@lru_cache(maxsize=1)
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


def _agents_named(state: Simulation, history: PodHistory) -> list[Workload]:
    """DaemonSets that its errors point to by name or port, or with which it shares a folder on the host."""
    words = set(re.findall(r"[\w-]+", history.complaints))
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
