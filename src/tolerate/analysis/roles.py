"""A workload's role, from its structure and not its name, and what users lose without it."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from tolerate.analysis.services import Services
from tolerate.model.base import Ref
from tolerate.model.labels import NODE_POOL
from tolerate.model.pods import PodSpec
from tolerate.model.services import APIService, Service
from tolerate.model.snapshot import Snapshot
from tolerate.model.workloads import Workload
from tolerate.rules.admission import CRITICAL_PRIORITIES


class Role(NamedTuple):
    name: str
    # Completes a sentence. `{where}` is the nodes that have lost it.
    loss: str
    # Repairs go in this order, since each stage needs the ones before it.
    stage: int = 5


POD_NETWORK = Role("pod-network", "new pods on {where} get no IP address", 0)
SERVICE_ROUTING = Role("service-routing", "Service routing goes stale on {where}", 1)
NODE_DNS_CACHE = Role("node-dns-cache", "DNS lookups can fail on {where}", 2)
CLUSTER_DNS = Role("cluster-dns", "names stop resolving across the cluster", 3)
CSI_NODE = Role("csi-node", "its volumes cannot be mounted or unmounted on {where}")
CSI_CONTROLLER = Role("csi-controller", "its volumes cannot be created, attached or resized")
DEVICE_PLUGIN = Role("device-plugin", "new pods on {where} cannot get its devices")
WEBHOOK_BACKEND = Role("webhook-backend", "its webhooks stop answering", 4)
AGGREGATED_API = Role("aggregated-api", "the API that it serves fails, and namespace deletion stalls")
AUTOSCALER = Role("autoscaler", "no new nodes are launched, not even one for itself")
CRITICAL = Role("critical", "a component that is marked as critical stops running")
SIBLING = Role("sibling", "part of a system component's release stops, often with a delayed effect")
NODE_AGENT = Role("node-agent", "its logs, metrics or other duties stop on {where}")

# No node works without these, or without another DaemonSet of the same role.
BASICS = (POD_NETWORK, SERVICE_ROUTING, NODE_DNS_CACHE)
# Every request between pods depends on these.
NETWORKING = (*BASICS, CLUSTER_DNS)

Roles = dict[Ref, Role]

_CSI_SIDECARS = (
    "csi-provisioner",
    "csi-attacher",
    "csi-resizer",
    "external-provisioner",
    "external-attacher",
)
AUTOSCALER_FLAG = "--node-group-auto-discovery"
_KARPENTER_LABELS = (NODE_POOL, "karpenter.sh/provisioner-name")


def roles_of(snapshot: Snapshot) -> Roles:
    """The system workloads. Any other workload is an application."""
    services = Services(snapshot)

    def behind(selecting: Iterable[Service | None]) -> Callable[[Workload], bool]:
        return {workload for service in selecting for workload in services.backends(service)}.__contains__

    signs: list[tuple[Role, Callable[[Workload], bool]]] = [
        (POD_NETWORK, lambda w: w.is_daemon_set and _mounts(w, "/cni/bin", "/cni/net.d")),
        (NODE_DNS_CACHE, lambda w: _on_host_network(w) and _listens_on(w.template.spec, 53)),
        (SERVICE_ROUTING, lambda w: _on_host_network(w) and _mounts(w, "/xtables.lock")),
        (CLUSTER_DNS, behind(service for service in snapshot.all(Service) if is_cluster_dns(service))),
        (CSI_NODE, lambda w: _mounts(w, "/plugins_registry")),
        (CSI_CONTROLLER, lambda w: _runs_csi_sidecar(w.template.spec)),
        (DEVICE_PLUGIN, lambda w: _mounts(w, "/device-plugins")),
        (
            WEBHOOK_BACKEND,
            behind({s.ref: s for h in services.hooks if (s := services.find(h.service))}.values()),
        ),
        (AGGREGATED_API, behind(services.find(api.spec.service) for api in snapshot.all(APIService))),
        (AUTOSCALER, lambda w: not w.is_daemon_set and _scales_nodes(w.template.spec)),
        (CRITICAL, lambda w: w.template.spec.priority_class_name in CRITICAL_PRIORITIES),
    ]
    roles: Roles = {}
    for ref, workload in snapshot.workloads.items():
        if role := next((role for role, shows in signs if shows(workload)), None):
            roles[ref] = role
    releases = {release for ref in roles for release in releases_of(snapshot.workloads[ref])}
    for ref, workload in snapshot.workloads.items():
        # A release's hooks and tests run once, and nothing depends on them afterwards.
        if ref not in roles and ref.kind not in ("Job", "Pod") and releases & releases_of(workload):
            roles[ref] = SIBLING
        elif ref not in roles and workload.is_daemon_set:
            roles[ref] = NODE_AGENT
    return roles


def is_cluster_dns(service: Service) -> bool:
    return service.labels.get("k8s-app") == "kube-dns" and any(port.port == 53 for port in service.spec.ports)


def is_karpenter(spec: PodSpec) -> bool:
    """It keeps off the nodes that Karpenter launches, as Karpenter itself must."""
    return any(wish.key in _KARPENTER_LABELS and wish.operator == "DoesNotExist" for wish in spec.wishes)


def _scales_nodes(spec: PodSpec) -> bool:
    words = (word for container in spec.containers for word in container.command + container.args)
    return is_karpenter(spec) or any(AUTOSCALER_FLAG in word for word in words)


def _mounts(workload: Workload, *endings: str) -> bool:
    # Only the end of a path is compared, since distributions move these folders.
    paths = (volume.host_path.path for volume in workload.template.spec.volumes if volume.host_path)
    return any(path.replace("\\", "/").rstrip("/").endswith(endings) for path in paths)


def _on_host_network(workload: Workload) -> bool:
    return workload.is_daemon_set and workload.template.spec.host_network


def _listens_on(spec: PodSpec, number: int) -> bool:
    return any(port.container_port == number for container in spec.containers for port in container.ports)


def _runs_csi_sidecar(spec: PodSpec) -> bool:
    return any(name in container.image for container in spec.containers for name in _CSI_SIDECARS)


def releases_of(workload: Workload) -> set[tuple[str, str]]:
    names = [workload.metadata.notes.helm_release]
    names += [
        meta.labels.get("app.kubernetes.io/instance", "") for meta in (workload.metadata, workload.template.metadata)
    ]
    return {(workload.ref.namespace, name) for name in names if name}
