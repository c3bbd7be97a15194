"""A pod that lacks what a system workload gives it: an address, a mount, Service routing or DNS."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from tolerate.analysis import roles
from tolerate.analysis.causes.case import Case, Lead, Steps
from tolerate.analysis.causes.cures import follows, kubectl
from tolerate.analysis.causes.duties import called, doing, duty_of, serving
from tolerate.analysis.causes.evidence import latest, quote
from tolerate.analysis.causes.gaps import barriers
from tolerate.analysis.causes.lives import Life
from tolerate.analysis.causes.unselected import abandoned
from tolerate.analysis.services import uses_cluster_dns
from tolerate.model.diagnoses import Diagnosis
from tolerate.model.findings import Remedy
from tolerate.model.workloads import Workload
from tolerate.rules.admission import daemon_spec
from tolerate.rules.resources import port_on_host
from tolerate.rules.volumes import claimed_volumes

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


def unserved(case: Case, life: Life) -> Steps:
    """The first thing that it needs whose provider is absent, in the order in which a pod comes to need them."""
    for provider, lack, proven in _needs(case, life):
        if provider is life.workload or not _is_absent(case, life, provider):
            continue
        where = f" on {life.node_name}" if provider.is_daemon_set else ""
        yield Lead(provider.ref, life.pod.spec.node_name if provider.is_daemon_set else "")
        yield Diagnosis(
            code="dependency-missing",
            severity="warning" if life.pod.ready else "error",
            certainty="proven" if proven else "inferred",
            subject=life.subject,
            message=f"It {lack}, because {provider.ref} has no ready pod{where}.",
            evidence=() if life.pod.ready else quote(latest(life.events, *_MOUNT_REASONS, *_NETWORK_REASONS)),
            remedy=follows(life.subject, provider.ref),
        )
        return
    if not life.pod.ready and (found := NO_DRIVER.search(life.complaints)):
        yield Diagnosis(
            code="csi-driver-missing",
            severity="error",
            subject=life.subject,
            message=(
                "It cannot mount its volume: "
                f"the CSI driver {found[1] or found[2]} is not registered on {life.node_name}."
            ),
            evidence=quote(latest(life.events, *_MOUNT_REASONS)),
            remedy=Remedy(
                "install",
                life.subject,
                "Install the driver, or read the logs of its pod on that node.",
                kubectl("describe", life.pod.ref),
            ),
        )


def _is_absent(case: Case, life: Life, provider: Workload) -> bool:
    if not provider.is_daemon_set:
        return case.is_down(provider)
    if pod := case.pod_on(provider, life.pod.spec.node_name):
        return not pod.ready
    # With no pod, a taint or its own count must say so: a dump may just have left the pod out.
    here = case.index.named([life.pod.spec.node_name])
    if barriers(case, provider, here):
        return True
    status = provider.controller.status if provider.controller else None
    return (
        not life.pod.ready
        and status is not None
        and (status.number_available < status.desired_number_scheduled or not _selects(case, provider, life))
    )


def _selects(case: Case, provider: Workload, life: Life) -> bool:
    return bool(case.index.selected(daemon_spec(provider)) & case.index.named([life.pod.spec.node_name]))


def _needs(case: Case, life: Life) -> Iterator[Need]:
    def local(candidates: list[Workload]) -> list[Workload]:
        here = case.index.named([life.pod.spec.node_name])
        return [each for each in candidates if _selects(case, each, life) or abandoned(case, each) & here]

    pod, said = life.pod, life.complaints
    starting = pod.status.phase == "Pending"
    if starting:
        yield from _storage(case, life)
        if absent := NO_SECRET.search(said):
            makers = _waiting_set_up_jobs(case).get(pod.namespace, ())
            yield from (Need(job, f"lacks a {absent[1]} that a Job seems meant to make") for job in makers)
    if not pod.spec.host_network:
        networks, stuck = doing(case, roles.POD_NETWORK), starting and bool(NO_ADDRESS.search(said))
        if stuck and not networks:
            networks = [each for each in case.daemon_sets if each.template.spec.host_network]
        lack = "gets no IP address" if starting else "may lose its network, and would get no IP address on a restart"
        yield from (Need(each, lack, stuck) for each in local(networks) or (networks if stuck else []))
    if starting and not said:
        return
    yield from (Need(each, "cannot rely on ClusterIP Services") for each in local(doing(case, roles.SERVICE_ROUTING)))
    if not pod.ready:
        yield from (Need(each, "seems to need an agent on its node") for each in local(_agents_named(case, life)))
    is_dns = life.workload is not None and duty_of(case, life.workload) is roles.CLUSTER_DNS
    if uses_cluster_dns(pod.spec) and not starting and not is_dns:
        servers = doing(case, roles.CLUSTER_DNS)
        servers = servers if all(map(case.is_down, servers)) else []
        yield from (Need(each, "cannot resolve names") for each in local(doing(case, roles.NODE_DNS_CACHE)) + servers)


@lru_cache(maxsize=1)
def _waiting_set_up_jobs(case: Case) -> dict[str, list[Workload]]:
    """By namespace. A chart often passes tolerations to its main workload, and forgets these."""
    jobs = (each for ref, each in case.snapshot.workloads.items() if ref.kind == "Job")
    found: dict[str, list[Workload]] = {}
    for job in called(jobs, "cert|admission|secret|init|setup|bootstrap"):
        if any(not pod.spec.node_name for pod in job.pods):
            found.setdefault(job.ref.namespace, []).append(job)
    return found


def _storage(case: Case, life: Life) -> Iterator[Need]:
    named = NO_DRIVER.search(life.complaints)
    event = latest(life.events, *_MOUNT_REASONS)
    sources = [volume.csi for volume in life.pod.spec.volumes]
    sources += [volume.spec.csi for _, volume in claimed_volumes(case.snapshot, life.pod) if volume]
    drivers = [named[1] or named[2]] if named else [source.driver for source in sources if source]
    plugins = doing(case, roles.CSI_NODE)
    for driver in drivers:
        own = serving(plugins, driver)
        local = [each for each in own or (plugins if named else []) if _selects(case, each, life)]
        for plugin in local or own:
            yield Need(plugin, f"cannot mount its volume of the CSI driver {driver}", bool(named and own))
    if event and event.reason == "FailedAttachVolume":
        controllers = doing(case, roles.CSI_CONTROLLER)
        own = [each for driver in drivers for each in serving(controllers, driver)]
        yield from (Need(each, "cannot have its volume attached") for each in own or controllers)


def _agents_named(case: Case, life: Life) -> list[Workload]:
    """DaemonSets that its errors point to by name or port, or with which it shares a folder on the host."""
    words = set(re.findall(r"[\w-]+", life.complaints))
    folders = _host_paths(life.workload) if life.workload else set()
    found = (
        called(case.daemon_sets, r"identity|kiam|kube2iam|\bnmi\b|metadata")
        if NO_CREDENTIALS.search(life.complaints)
        else []
    )
    for agent in case.daemon_sets:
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
