"""The format of `resources.toml`: which custom resources make pods, and which fields of a pool are known."""

from collections.abc import Iterator
from importlib.resources import files
from typing import Any

import msgspec

from tolerate.kube.base import Ref
from tolerate.kube.taints import Tolerations
from tolerate.kube.unreadable import CustomPods, unknown_fields
from tolerate.kube.workloads import Workload
from tolerate.platforms.catalogue import Entry, matches_any, read_data


class Pods(Entry, frozen=True):
    # The first of these that is set holds their tolerations.
    paths: tuple[str, ...]
    # The list counts only where this field is set.
    when: str = ""


class Resource(Entry, frozen=True):
    """A kind that makes pods. Without `pods`, nothing is known of them."""

    group: str = ""
    kinds: tuple[str, ...] = ()
    system: bool = False
    pods: tuple[Pods, ...] = ()
    # What marks the workloads that it has made, other than an owner reference.
    name_label: str = ""
    namespace_label: str = ""
    tracking_id: bool = False

    def marks(self, ref: Ref, workload: Workload) -> bool:
        labels, tracked = workload.metadata.labels, workload.metadata.known_annotations.argo_tracking
        if self.tracking_id and tracked.startswith((f"{ref.name}:", f"{ref.namespace}_{ref.name}:")):
            return True
        namespace = labels.get(self.namespace_label, ref.namespace)
        return labels.get(self.name_label) == ref.name and ref.namespace in ("", namespace)

    def pods_of(self, ref: Ref, value: dict[str, Any]) -> Iterator[CustomPods]:
        for pods in self.pods:
            if not pods.when or _at(value, pods.when) not in (None, False):
                path = next((path for path in pods.paths if _at(value, path)), pods.paths[-1])
                tolerations = msgspec.convert(_at(value, path) or (), Tolerations)
                yield CustomPods(ref, path, tolerations, self.system)


class _Known(Entry, frozen=True):
    make_no_pods: tuple[str, ...]
    resources: tuple[Resource, ...]
    pool_fields: dict[str, dict[str, frozenset[str]]]


_KNOWN = read_data(files(__package__) / "resources.toml", _Known)


def pod_maker(group: str, kind: str, spec: Any) -> Resource | None:
    """None if nothing says that an object of this kind, with this spec, makes pods."""
    for each in _KNOWN.resources:
        if kind.lower() in map(str.lower, each.kinds) and ("." not in group or matches_any((each.group,), group)):
            return each
    if matches_any(_KNOWN.make_no_pods, group) or not isinstance(spec, dict):
        return None
    return Resource() if _describes_pods(spec) else None


def unknown_pool_fields(form: str, value: dict[str, Any]) -> tuple[str, ...]:
    known = _KNOWN.pool_fields[form].items()
    paths = (f"{path}.{name}" for path, names in known for name in unknown_fields(_at(value, path), names))
    return tuple(f"sets {path.lstrip('.')}" for path in paths)


def _describes_pods(value: Any) -> bool:
    if isinstance(value, dict):
        signs = ("containers", "tolerations", "podtemplate", "podspec")
        if value.keys() & {"replicas", "replicaCount", "image", "chart", "chartName"}:
            return True
        return any(key.lower().endswith(signs) or _describes_pods(inner) for key, inner in value.items())
    return isinstance(value, list) and any(map(_describes_pods, value))


def _at(value: Any, path: str) -> Any:
    for key in filter(None, path.split(".")):
        value = value.get(key) if isinstance(value, dict) else None
    return value
