"""What is known about EKS managed add-ons: their workloads, and where their values hold each one's settings."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tolerate.model.addons import Values
from tolerate.model.base import Ref, plain
from tolerate.model.record import PodField
from tolerate.model.workloads import Workload

Path = tuple[str, ...]


class AddonPart(NamedTuple):
    """One workload of an add-on."""

    addon: str
    # The section of the configuration values that is about this workload, and the fields that it takes.
    section: Path = ()
    fields: tuple[PodField, ...] = ("tolerations", "affinity")
    # The add-on ignores the tolerations unless this setting is false.
    tolerate_all: Path | None = None

    def path(self, field: PodField) -> Path | None:
        """None where the add-on has no such setting."""
        return (*self.section, field) if field in self.fields else None


_PARTS = {
    Ref(kind, "kube-system", name): part
    for kind, name, part in (
        ("DaemonSet", "aws-node", AddonPart("vpc-cni")),
        ("DaemonSet", "kube-proxy", AddonPart("kube-proxy", fields=())),
        ("Deployment", "coredns", AddonPart("coredns")),
        ("Deployment", "ebs-csi-controller", AddonPart("aws-ebs-csi-driver", ("controller",))),
        (
            "DaemonSet",
            "ebs-csi-node",
            AddonPart("aws-ebs-csi-driver", ("node",), ("tolerations",), ("node", "tolerateAllTaints")),
        ),
        ("Deployment", "efs-csi-controller", AddonPart("aws-efs-csi-driver", ("controller",), ("tolerations",))),
        ("DaemonSet", "efs-csi-node", AddonPart("aws-efs-csi-driver", ("node",), ("tolerations",))),
        ("DaemonSet", "eks-pod-identity-agent", AddonPart("eks-pod-identity-agent", fields=("tolerations",))),
        ("Deployment", "metrics-server", AddonPart("metrics-server")),
    )
}


def addon_of(workload: Workload) -> AddonPart | None:
    """The add-on that makes a workload of this name. Only EKS can say whether that add-on is installed."""
    return _PARTS.get(workload.ref)


def merged(values: Values, part: AddonPart, field: PodField, value: object) -> Values:
    """A copy of the values with the workload's whole tolerations list, or its affinity, set. The rest stays."""
    path = part.path(field)
    assert path
    if field == "tolerations" and part.tolerate_all:
        values = with_setting(values, part.tolerate_all, False)
    return with_setting(values, path, plain(value))


def setting(values: Values, path: Sequence[str]) -> Any:
    """None where it is not set."""
    found: Any = values
    for key in path:
        found = found.get(key) if isinstance(found, dict) else None
    return found


def with_setting(values: Values, path: Sequence[str], value: object) -> Values:
    """None removes the setting, and any section that this leaves empty."""
    key, *below = path
    if below:
        section = values.get(key)
        value = with_setting(section if isinstance(section, dict) else {}, below, value) or None
    if value is None:
        return {name: kept for name, kept in values.items() if name != key}
    return {**values, key: value}
