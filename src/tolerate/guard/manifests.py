"""The objects that run the guard inside a cluster."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import msgspec

from tolerate.analysis.tolerations import toleration_for
from tolerate.guard.duty import HOME, Orders
from tolerate.guard.events import COMPONENT
from tolerate.guard.server import PORT
from tolerate.model.base import Object
from tolerate.model.controllers import CONTROLLERS, ControllerRevision, Job
from tolerate.model.events import Event
from tolerate.model.kinds import IMPACT_KINDS
from tolerate.model.labels import OS
from tolerate.model.pods import Pod

Manifest = dict[str, Any]

_RBAC = "rbac.authorization.k8s.io"
_REPAIR = f"{COMPONENT}-repair"
_LABELS = {"app.kubernetes.io/name": COMPONENT}


def manifests(orders: Orders, image: str) -> list[Manifest]:
    watching = _rules(["list", "watch"], IMPACT_KINDS) + _rules(["create"], [Event])
    # A Job's template cannot change. Revisions are read for a change in place.
    repairing = _rules(["get", "patch"], [Pod, *(kind for kind in CONTROLLERS if kind is not Job)])
    repairing += _rules(["get"], [Job]) + _rules(["get", "list"], [ControllerRevision])
    places = dict.fromkeys((HOME, *orders.namespaces)) if orders.confined else [None]
    return [
        _object("v1", "ServiceAccount", COMPONENT, HOME),
        _object(f"{_RBAC}/v1", "ClusterRole", COMPONENT, rules=watching),
        _binding(COMPONENT, None),
        _object(f"{_RBAC}/v1", "ClusterRole", _REPAIR, rules=repairing),
        *(_binding(_REPAIR, namespace) for namespace in places),
        _deployment(orders, image),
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


def _arguments(orders: Orders) -> list[str]:
    return [
        "guard",
        *(taint.argument for taint in orders.taints),
        *(f"--namespace={name}" for name in orders.namespaces),
        *(["--confined"] if orders.confined else []),
        *([f"--selector={orders.selector}"] if orders.selector else []),
        *(f"--node={name}" for name in orders.nodes),
        *(f"--exclude={ref}" for ref in orders.exclude),
        f"--listen=[$(POD_IP)]:{PORT}",
    ]


def _deployment(orders: Orders, image: str) -> Manifest:
    container = {
        "name": "guard",
        "image": image,
        "args": _arguments(orders),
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
    pod = {
        "serviceAccountName": COMPONENT,
        "priorityClassName": "system-cluster-critical",
        # It finds the API server by address, and must start while cluster DNS is down.
        "dnsPolicy": "Default",
        "nodeSelector": {OS: "linux"},
        "tolerations": [msgspec.to_builtins(toleration_for(taint)) for taint in orders.taints],
        "securityContext": {"runAsNonRoot": True, "runAsUser": 65532, "seccompProfile": {"type": "RuntimeDefault"}},
        # Time to finish a change in place.
        "terminationGracePeriodSeconds": 60,
        "containers": [container],
        "volumes": [{"name": "tmp", "emptyDir": {}}],
    }
    template = {"metadata": {"labels": _LABELS}, "spec": pod}
    spec = {"replicas": 1, "selector": {"matchLabels": _LABELS}, "template": template}
    return _object("apps/v1", "Deployment", COMPONENT, HOME, spec=spec)
