"""A workload's role: from the catalogue of well-known components, or else from its structure. Never from its name."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from tolerate.cluster.services import Services
from tolerate.kube.base import Ref
from tolerate.kube.services import APIService, Service
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.workloads import Workload
from tolerate.platforms import roles
from tolerate.platforms.catalogue import Component
from tolerate.platforms.roles import Role
from tolerate.scheduler.admission import CRITICAL_PRIORITIES

Roles = dict[Ref, Role]


def assign_roles(snapshot: Snapshot, services: Services, components: Mapping[Ref, Sequence[Component]]) -> Roles:
    """The system workloads. Any other workload is an application."""

    def behind(selecting: Iterable[Service | None]) -> Callable[[Workload], bool]:
        return {workload for service in selecting for workload in services.backends(service)}.__contains__

    signs: list[tuple[Role, Callable[[Workload], bool]]] = [
        (roles.POD_NETWORK, lambda w: w.is_daemon_set and _mounts(w, "/cni/bin", "/cni/net.d")),
        (roles.NODE_DNS_CACHE, lambda w: _on_host_network(w) and _listens_on(w, 53)),
        (roles.SERVICE_ROUTING, lambda w: _on_host_network(w) and _mounts(w, "/xtables.lock")),
        (roles.CLUSTER_DNS, behind(service for service in snapshot.all(Service) if is_cluster_dns(service))),
        # A driver for dynamic resource allocation registers as a CSI driver does, and writes CDI files.
        (roles.DEVICE_PLUGIN, lambda w: _mounts(w, "/plugins_registry") and _mounts(w, "/cdi")),
        (roles.CSI_NODE, lambda w: _mounts(w, "/plugins_registry")),
        (roles.DEVICE_PLUGIN, lambda w: _mounts(w, "/device-plugins")),
        (roles.WEBHOOK_BACKEND, behind(map(services.find, {hook.service for hook in services.hooks}))),
        (roles.AGGREGATED_API, behind(services.find(api.spec.service) for api in snapshot.all(APIService))),
        (roles.CRITICAL, lambda w: w.template.spec.priority_class_name in CRITICAL_PRIORITIES),
    ]
    found: Roles = {}
    for ref, workload in snapshot.workloads.items():
        known = [roles.ROLES[each.role] for each in components.get(ref, ()) if each.role]
        specific = (role for role in known if role not in roles.GENERIC)
        if (
            role := next(specific, None)
            or next((r for r, shows in signs if shows(workload)), None)
            or next(iter(known), None)
        ):
            found[ref] = role
    releases = {release for ref in found for release in releases_of(snapshot.workloads[ref])}
    for ref, workload in snapshot.workloads.items():
        # A release's hooks and tests run once, and nothing depends on them afterwards.
        if ref not in found and ref.kind not in ("Job", "Pod") and releases & releases_of(workload):
            found[ref] = roles.SIBLING
        elif ref not in found and workload.is_daemon_set:
            found[ref] = roles.NODE_AGENT
    return found


def is_cluster_dns(service: Service) -> bool:
    return service.labels.get("k8s-app") == "kube-dns" and any(port.port == 53 for port in service.spec.ports)


def releases_of(workload: Workload) -> set[tuple[str, str]]:
    labels = (workload.metadata.labels, workload.template.metadata.labels)
    names = [
        workload.metadata.known_annotations.helm_release,
        *(each.get("app.kubernetes.io/instance") for each in labels),
    ]
    return {(workload.ref.namespace, name) for name in names if name}


def _mounts(workload: Workload, *endings: str) -> bool:
    # Only the end of a path is compared, since distributions move these folders.
    paths = (volume.host_path.path for volume in workload.template.spec.volumes if volume.host_path)
    return any(path.replace("\\", "/").rstrip("/").endswith(endings) for path in paths)


def _on_host_network(workload: Workload) -> bool:
    return workload.is_daemon_set and workload.template.spec.host_network


def _listens_on(workload: Workload, number: int) -> bool:
    return any(port.container_port == number for each in workload.template.spec.containers for port in each.ports)
