"""Pools as people have them: Karpenter NodePools, `aws eks describe-nodegroup` output, eksctl ClusterConfigs."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from tolerate.kube.base import Labels, Object, Struct
from tolerate.kube.errors import InputError
from tolerate.kube.nodes import ARCH, INSTANCE_TYPE, OS, ZONE
from tolerate.kube.pods import Present
from tolerate.kube.selectors import Requirement, Selector
from tolerate.kube.snapshot import Place, Snapshot
from tolerate.kube.taints import EFFECTS, Taint
from tolerate.kube.wording import some
from tolerate.platforms.catalogue import needs_an_agent
from tolerate.platforms.ec2 import Kubelet
from tolerate.platforms.eks import EKSCTL_GROUP, NODE_GROUP
from tolerate.platforms.karpenter import NodePool, pool_of
from tolerate.platforms.node_classes import EC2NodeClass, NodeClass
from tolerate.platforms.pools import ZONE_NAME, NodeSettings, Pool, Size
from tolerate.platforms.resources import unknown_pool_fields
from tolerate.sources.documents import documents_in
from tolerate.sources.files import contents

_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt", "Gte", "Lte")
_PLAIN_IMAGE = re.compile("(AL2|BOTTLEROCKET)_(x86|ARM)_64(_FIPS)?|AL2023_.*_STANDARD")
_CLASSES: dict[str, type[Object]] = {kind.__name__: kind for kind in (EC2NodeClass, NodeClass)}
_CAPACITY_TYPE = "eks.amazonaws.com/capacityType"
# What eksctl takes where a group says nothing.
_EKSCTL_TYPE, _EKSCTL_NODES = "m5.large", 2


class _Scaling(Struct, frozen=True):
    min_size: int | None = None
    max_size: int | None = None
    desired_size: int | None = None


class _Nodegroup(Struct, frozen=True):
    nodegroup_name: str
    status: str = "ACTIVE"
    ami_type: str = ""
    capacity_type: str = "ON_DEMAND"
    instance_types: tuple[str, ...] = ()
    scaling_config: _Scaling = _Scaling()
    subnets: tuple[str, ...] = ()
    disk_size: int | None = None
    launch_template: Present | None = None
    labels: Labels = {}
    taints: tuple[Taint, ...] = ()


class _Distribution(Struct, frozen=True):
    instance_types: tuple[str, ...] = ()


class _InstanceSelector(Struct, frozen=True):
    cpu_architecture: str = "x86_64"


class _EksctlGroup(Struct, frozen=True):
    name: str
    ami_family: str = ""
    instance_type: str = ""
    instance_types: tuple[str, ...] = ()
    instances_distribution: _Distribution = _Distribution()
    instance_selector: _InstanceSelector | None = None
    launch_template: Present | None = None
    desired_capacity: int | None = None
    min_size: int | None = None
    max_size: int | None = None
    volume_size: int = 80
    max_pods_per_node: int | None = None
    kubelet_extra_config: Kubelet = Kubelet()
    availability_zones: tuple[str, ...] = ()
    private_networking: bool = False
    subnets: tuple[str, ...] = ()
    spot: bool = False
    labels: Labels = {}
    taints: tuple[Taint, ...] | dict[str, str] = ()


class _Subnet(Struct, frozen=True):
    id: str = ""
    az: str = ""


class _Subnets(Struct, frozen=True):
    # By zone, or by a name of the user's own.
    private: dict[str, _Subnet] = {}
    public: dict[str, _Subnet] = {}


class _Vpc(Struct, frozen=True):
    subnets: _Subnets = _Subnets()


class _ClusterConfig(Struct, frozen=True):
    metadata: dict[str, Any] = {}
    vpc: _Vpc = _Vpc()
    availability_zones: tuple[str, ...] = ()


def read_pools(paths: Sequence[str]) -> tuple[Pool, ...]:
    values = {path: [*_values_in(path)] for path in paths}
    classes = [_node_class(*each) for own in values.values() for each in own if _is_node_class(each[1])]
    given = Snapshot({kind: [each for each in classes if isinstance(each, kind)] for kind in _CLASSES.values()})
    found = dict[str, Pool]()
    for path, own in values.items():
        pools = [pool for place, value in own for pool in _checked(place, value, given)]
        if not (pools or (len(paths) > 1 and any(_is_node_class(value) for _, value in own))):
            kinds = some(sorted({str(value["kind"]) for _, value in own if "kind" in value}))
            raise InputError(
                f"{'stdin' if path == '-' else path}: holds no node pool{f', only {kinds}' if kinds else ''}. "
                "--add takes Karpenter NodePools (v1 or v1beta1), the output of `aws eks describe-nodegroup`, "
                "or an eksctl ClusterConfig with node groups."
            )
        found |= {pool.ref: pool for pool in pools}
    return tuple(found.values())


def _values_in(path: str) -> Iterator[tuple[Place, dict[str, Any]]]:
    for stream in contents(path):
        for place, document in documents_in(stream):
            yield from ((place, value) for value in _flattened(document))


def _is_node_class(value: dict[str, Any]) -> bool:
    return str(value.get("kind")) in _CLASSES


def _node_class(place: Place, value: dict[str, Any]) -> Object:
    try:
        return msgspec.convert(value, _CLASSES[value["kind"]])
    except msgspec.ValidationError as error:
        raise InputError(f"{place}: not a valid {value['kind']}: {error}.") from error


def _flattened(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict) and not isinstance(value.get("items"), list):
        yield value
    elif isinstance(value, dict | list):
        for item in value["items"] if isinstance(value, dict) else value:
            yield from _flattened(item)


def _checked(place: Place, value: dict[str, Any], classes: Snapshot) -> list[Pool]:
    try:
        pools = list(_pools_in(value, classes))
    except msgspec.ValidationError as error:
        raise InputError(f"{place}: not a valid {value.get('kind', 'node group')}: {error}.") from error
    for pool in pools:
        for taint in pool.taints + pool.startup_taints:
            if taint.effect not in EFFECTS:
                raise InputError(f"{place}: {pool.ref} has the taint {taint}, whose effect is none of {some(EFFECTS)}.")
        for rule in pool.requirements:
            if rule.operator not in _OPERATORS:
                raise InputError(
                    f"{place}: {pool.ref} requires {rule.key} with an unknown operator, {rule.operator!r}."
                )
    return pools


def _pools_in(value: dict[str, Any], classes: Snapshot) -> Iterator[Pool]:
    group = str(value.get("apiVersion", "")).partition("/")[0]
    if (group, value.get("kind")) == ("karpenter.sh", "NodePool"):
        source = msgspec.convert(value, NodePool)
        if "template" not in value.get("spec", {}):
            raise msgspec.ValidationError("it has no spec.template")
        yield replace(pool_of(source, classes), unmodelled=unknown_pool_fields("NodePool", value))
    elif (group, value.get("kind")) == ("eksctl.io", "ClusterConfig"):
        config = msgspec.convert(value, _ClusterConfig)
        for key in ("nodeGroups", "managedNodeGroups"):
            for each in msgspec.convert(value.get(key, []), list[dict[str, Any]]):
                pool = _from_eksctl(config, msgspec.convert(each, _EksctlGroup), managed=key != "nodeGroups")
                yield replace(pool, unmodelled=unknown_pool_fields("ClusterConfig", each))
    elif "nodegroup" in value or "nodegroupName" in value:
        described = msgspec.convert(fields := value.get("nodegroup", value), _Nodegroup)
        faults = () if described.status in ("ACTIVE", "UPDATING") else (f"has the status {described.status}",)
        yield replace(_from_nodegroup(described), unmodelled=unknown_pool_fields("Nodegroup", fields) + faults)


def _from_nodegroup(group: _Nodegroup) -> Pool:
    labels = group.labels | {NODE_GROUP: group.nodegroup_name, _CAPACITY_TYPE: group.capacity_type}
    labels[OS] = "windows" if group.ami_type.startswith("WINDOWS") else "linux"
    for spelling, architecture in (("ARM_64", "arm64"), ("x86_64", "amd64")):
        if spelling in group.ami_type:
            labels[ARCH] = architecture
    # The API spells NoSchedule as NO_SCHEDULE.
    taints = [Taint(each.key, each.value, each.effect.title().replace("_", "")) for each in group.taints]
    scaling = group.scaling_config
    pool = Pool(
        group.nodegroup_name,
        labels,
        _one_of(INSTANCE_TYPE, group.instance_types),
        size=_size(desiredSize=scaling.desired_size, maxSize=scaling.max_size),
        max_size=_size(maxSize=scaling.max_size),
        subnets=len(group.subnets),
        node_class=NodeSettings(
            disk=group.disk_size or (None if group.launch_template else NodeSettings().disk),
            plain_image=group.ami_type if _PLAIN_IMAGE.fullmatch(group.ami_type) else "",
            needs_device_plugin=group.ami_type.startswith("AL2"),
        ),
    )
    return _node_group(pool, taints)


def _from_eksctl(config: _ClusterConfig, group: _EksctlGroup, *, managed: bool) -> Pool:
    labels = group.labels | {
        "alpha.eksctl.io/cluster-name": str(config.metadata.get("name", "")),
        EKSCTL_GROUP: group.name,
        OS: "windows" if group.ami_family.startswith("Windows") else "linux",
    }
    if managed:
        labels |= {NODE_GROUP: group.name, _CAPACITY_TYPE: "SPOT" if group.spot else "ON_DEMAND"}
    single = (group.instance_type,) if "." in group.instance_type else ()
    if not (types := group.instance_types or group.instances_distribution.instance_types or single):
        selector = group.instance_selector
        labels[ARCH] = "arm64" if selector and selector.cpu_architecture == "arm64" else "amd64"
        types = () if selector or group.launch_template else (_EKSCTL_TYPE,)
    requirements = _one_of(INSTANCE_TYPE, types) + _one_of(ZONE, _eksctl_zones(config, group))
    if isinstance(group.taints, dict):
        taints = [Taint(key, *text.rpartition(":")[::2]) for key, text in group.taints.items()]
    else:
        taints = list(group.taints)
    kubelet = replace(extra := group.kubelet_extra_config, max_pods=group.max_pods_per_node or extra.max_pods)
    unstated = min(_EKSCTL_NODES, _EKSCTL_NODES if group.max_size is None else group.max_size)
    size = _size(desiredCapacity=group.desired_capacity, minSize=group.min_size) or Size(
        unstated, "eksctl's default size"
    )
    pool = Pool(
        group.name,
        labels,
        requirements,
        size=size,
        max_size=_size(maxSize=group.max_size),
        node_class=NodeSettings(kubelet=kubelet, disk=None if group.launch_template else group.volume_size),
        subnets=0 if _eksctl_zones(config, group) else len(group.subnets),
        from_cluster_config=True,
    )
    return _node_group(pool, taints)


def _size(**fields: int | None) -> Size | None:
    """By the first that is set."""
    return next((Size(nodes, name) for name, nodes in fields.items() if nodes is not None), None)


def _eksctl_zones(config: _ClusterConfig, group: _EksctlGroup) -> tuple[str, ...]:
    """Empty where the file does not tell them all."""
    if group.availability_zones:
        return group.availability_zones
    subnets = config.vpc.subnets.private if group.private_networking else config.vpc.subnets.public
    zone_of = {alias: subnet.az or name for name, subnet in subnets.items() for alias in (name, subnet.id)}
    zones = tuple(dict.fromkeys(zone_of.get(name, "") for name in group.subnets or subnets))
    return zones if zones and all(map(ZONE_NAME.fullmatch, zones)) else config.availability_zones


def _node_group(pool: Pool, taints: list[Taint]) -> Pool:
    """A node group does not tell its start-up taints apart, so they are known by their keys."""
    lasting = tuple(taint for taint in taints if not needs_an_agent(taint))
    return replace(pool, taints=lasting, startup_taints=tuple(filter(needs_an_agent, taints)))


def _one_of(key: str, values: tuple[str, ...]) -> Selector:
    return (Requirement(key, "In", values),) if values else ()
