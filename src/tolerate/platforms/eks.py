"""What takes code to know of EKS: its node labels, and where an add-on's values hold a workload's settings."""

from collections.abc import Collection, Sequence
from typing import Any

from tolerate.kube.base import plain
from tolerate.kube.workloads import Workload
from tolerate.platforms.catalogue import PLATFORMS, AddonPart, platform_owner
from tolerate.results.addons import Values
from tolerate.results.record import PodField

Path = tuple[str, ...]

PLATFORM, ADDONS_FLAG = "EKS", "--eks"
COMPUTE_TYPE = "eks.amazonaws.com/compute-type"
NODE_GROUP = "eks.amazonaws.com/nodegroup"
EKSCTL_GROUP = "alpha.eksctl.io/nodegroup-name"

_PARTS = {part.workload: part for platform in PLATFORMS for part in platform.addons}


def addon_of(workload: Workload) -> AddonPart | None:
    """The add-on that makes a workload of this name. Only EKS can say whether that add-on is installed."""
    part = _PARTS.get(workload.ref)
    return None if part and part.optional and not platform_owner(workload) else part


def installed_part(workload: Workload, installed: Collection[str]) -> AddonPart | None:
    """An add-on that is not known here is tried if EKS owns a workload of its name. Its schema then decides."""
    part, owner = addon_of(workload), platform_owner(workload)
    if part is None and owner and owner.tool == "eks":
        part = AddonPart(addon=workload.ref.name)
    return part if part and part.addon in installed else None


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
