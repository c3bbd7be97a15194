"""The objects that run the guard inside a cluster."""

from collections import defaultdict
from collections.abc import Iterable
from importlib.resources import files
from string import Template
from typing import Any, NamedTuple

import msgspec
import yaml

from tolerate.cluster.taints import toleration_for
from tolerate.guard.api_server import ApiServer
from tolerate.guard.events import COMPONENT
from tolerate.guard.metrics import PORT
from tolerate.guard.scope import HOME, Orders
from tolerate.kube.base import Object
from tolerate.kube.controllers import CONTROLLERS, ControllerRevision, Job
from tolerate.kube.events import Event
from tolerate.kube.kinds import FIX_KINDS
from tolerate.kube.pods import Pod
from tolerate.platforms.locks import argument

Manifest = dict[str, Any]

_RBAC = "rbac.authorization.k8s.io"
_REPAIR = f"{COMPONENT}-repair"
_LABELS = {"app.kubernetes.io/name": COMPONENT}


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
    specs = _fixed_parts()["monitoring"]
    return [_object("monitoring.coreos.com/v1", kind, COMPONENT, HOME, spec=spec) for kind, spec in specs.items()]


def _fixed_parts() -> Any:
    template = Template((files(__package__) / "manifests.yaml").read_text("utf-8"))
    # Prometheus' own variables, such as $value, stay as they are.
    return yaml.safe_load(template.safe_substitute(name=COMPONENT, namespace=HOME, port=PORT))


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
    fixed = _fixed_parts()
    tolerations = [msgspec.to_builtins(toleration_for(taint)) for taint in orders.taints]
    if options.host_network:
        tolerations += fixed["networkTolerations"]
    pod = fixed["deployment"]["template"]["spec"]
    pod.update(hostNetwork=options.host_network, tolerations=tolerations)
    pod["containers"][0].update(image=options.image, args=_arguments(orders, options.api_server))
    return _object("apps/v1", "Deployment", COMPONENT, HOME, spec=fixed["deployment"])
