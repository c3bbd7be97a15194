"""The objects that run the guard inside a cluster."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec

from tolerate.cluster.taints import toleration_for
from tolerate.guard.alerts import ALERTS
from tolerate.guard.api_server import ApiServer
from tolerate.guard.events import COMPONENT
from tolerate.guard.scope import HOME, Orders
from tolerate.guard.server import PORT
from tolerate.kube.base import Object
from tolerate.kube.controllers import CONTROLLERS, ControllerRevision, Job
from tolerate.kube.events import Event
from tolerate.kube.kinds import FIX_KINDS
from tolerate.kube.labels import OS
from tolerate.kube.pods import Pod
from tolerate.platforms.locks import argument

Manifest = dict[str, Any]

_RBAC = "rbac.authorization.k8s.io"
_REPAIR = f"{COMPONENT}-repair"
_LABELS = {"app.kubernetes.io/name": COMPONENT}
# A node carries these while its pod network is down.
_NETWORK_TOLERATIONS = [
    {"key": f"node.kubernetes.io/{condition}", "operator": "Exists", "effect": "NoSchedule"}
    for condition in ("not-ready", "network-unavailable")
]


class PodOptions(NamedTuple):
    image: str
    # With none, the pod uses the `kubernetes` Service.
    api_server: ApiServer | None
    host_network: bool


def manifests(orders: Orders, options: PodOptions) -> list[Manifest]:
    watching = _rules(["list", "watch"], FIX_KINDS) + _rules(["create"], [Event])
    # A Job's template cannot change. Revisions are read for a change in place.
    repairing = _rules(["get", "patch"], [Pod, *(kind for kind in CONTROLLERS if kind is not Job)])
    repairing += _rules(["get"], [Job]) + _rules(["get", "list"], [ControllerRevision])
    places = orders.homes if orders.confined else [None]
    return [
        _object("v1", "ServiceAccount", COMPONENT, HOME),
        _object(f"{_RBAC}/v1", "ClusterRole", COMPONENT, rules=watching),
        _binding(COMPONENT, None),
        _object(f"{_RBAC}/v1", "ClusterRole", _REPAIR, rules=repairing),
        *(_binding(_REPAIR, namespace) for namespace in places),
        _deployment(orders, options),
    ]


def monitoring_manifests() -> list[Manifest]:
    """For the Prometheus Operator."""
    version = "monitoring.coreos.com/v1"
    scraping = {"selector": {"matchLabels": _LABELS}, "podMetricsEndpoints": [{"port": "metrics"}]}
    return [
        _object(version, "PodMonitor", COMPONENT, HOME, spec=scraping),
        _object(version, "PrometheusRule", COMPONENT, HOME, spec={"groups": [{"name": COMPONENT, "rules": ALERTS}]}),
    ]


def _object(version: str, kind: str, name: str, namespace: str | None = None, **fields: Any) -> Manifest:
    metadata = {"name": name, **({"namespace": namespace} if namespace else {}), "labels": _LABELS}
    return {"apiVersion": version, "kind": kind, "metadata": metadata, **fields}


def _rules(verbs: list[str], kinds: Iterable[type[Object]]) -> list[Manifest]:
    by_group = defaultdict(list)
    for kind in kinds:
        by_group[kind.group()].append(kind.PLURAL)
    return [{"apiGroups": [group], "resources": sorted(names), "verbs": verbs} for group, names in by_group.items()]


def _binding(role: str, namespace: str | None) -> Manifest:
    return _object(
        f"{_RBAC}/v1",
        "RoleBinding" if namespace else "ClusterRoleBinding",
        role,
        namespace,
        roleRef={"apiGroup": _RBAC, "kind": "ClusterRole", "name": role},
        subjects=[{"kind": "ServiceAccount", "name": COMPONENT, "namespace": HOME}],
    )


def _arguments(orders: Orders, api_server: ApiServer | None) -> list[str]:
    return [
        "guard",
        *(argument(taint) for taint in orders.taints),
        *(f"--namespace={name}" for name in orders.namespaces),
        *(["--confined"] if orders.confined else []),
        *([f"--selector={orders.selector}"] if orders.selector else []),
        *(f"--node={name}" for name in orders.nodes),
        *(f"--exclude={ref}" for ref in orders.exclude),
        *(f"--include={ref}" for ref in orders.include),
        *([f"--api-server={api_server}"] if api_server else []),
        f"--listen=[$(POD_IP)]:{PORT}",
    ]


def _deployment(orders: Orders, options: PodOptions) -> Manifest:
    container = {
        "name": "guard",
        "image": options.image,
        "args": _arguments(orders, options.api_server),
        "env": [{"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}],
        "ports": [{"name": "metrics", "containerPort": PORT}],
        "livenessProbe": {"httpGet": {"path": "/healthz", "port": "metrics"}, "timeoutSeconds": 5},
        "readinessProbe": {"httpGet": {"path": "/readyz", "port": "metrics"}, "timeoutSeconds": 5},
        # No limit: memory grows with the cluster, and a guard that is killed for it guards nothing.
        "resources": {"requests": {"cpu": "50m", "memory": "192Mi"}},
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": True,
        },
        "volumeMounts": [{"name": "tmp", "mountPath": "/tmp"}],
    }
    tolerations = [msgspec.to_builtins(toleration_for(taint)) for taint in orders.taints]
    pod = {
        "serviceAccountName": COMPONENT,
        "priorityClassName": "system-cluster-critical",
        # It must start while cluster DNS and the pod network are down, since it may have to repair them.
        "dnsPolicy": "Default",
        "hostNetwork": options.host_network,
        "nodeSelector": {OS: "linux"},
        "tolerations": tolerations + _NETWORK_TOLERATIONS if options.host_network else tolerations,
        "securityContext": {"runAsNonRoot": True, "runAsUser": 65532, "seccompProfile": {"type": "RuntimeDefault"}},
        # Time to finish a change in place.
        "terminationGracePeriodSeconds": 60,
        "containers": [container],
        "volumes": [{"name": "tmp", "emptyDir": {}}],
    }
    template = {"metadata": {"labels": _LABELS}, "spec": pod}
    # The old pod holds its node's port, and the new one may have no other node.
    strategy = {"rollingUpdate": {"maxUnavailable": 1}}
    spec = {"replicas": 1, "strategy": strategy, "selector": {"matchLabels": _LABELS}, "template": template}
    return _object("apps/v1", "Deployment", COMPONENT, HOME, spec=spec)
