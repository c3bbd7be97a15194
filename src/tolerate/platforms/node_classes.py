"""Karpenter's and EKS Auto Mode's node classes, and what they make of a pool's nodes."""

from msgspec.structs import replace

from tolerate.kube.base import Condition, Labels, Object, Quantity, Struct, condition
from tolerate.kube.nodes import OS, ZONE
from tolerate.kube.selectors import Requirement, Selector
from tolerate.kube.snapshot import Snapshot
from tolerate.platforms.ec2 import TRAIT, Kubelet
from tolerate.platforms.pools import NodeSettings, Pool
from tolerate.scheduler.resources import ONE, thousandths

# The label that names a node's class, without Auto Mode and with it.
CLASS_LABELS = ("karpenter.k8s.aws/ec2nodeclass", "eks.amazonaws.com/nodeclass")
_AUTO_MODE = NodeSettings(
    disk=80,
    requirements=(
        Requirement(f"{TRAIT}size", "NotIn", ("nano", "micro", "small")),
        Requirement(f"{TRAIT}cpu", "Gt", ("1",)),
    ),
)
# By the start of an AMI family's name: the device that pods write to, and its default size.
_DEVICES = {"bottlerocket": ("/dev/xvdb", "20Gi"), "windows": ("/dev/sda1", "50Gi"), "": ("/dev/xvda", "20Gi")}


class Subnet(Struct, frozen=True):
    zone: str = ""


class ClassStatus(Struct, frozen=True):
    conditions: tuple[Condition, ...] = ()
    subnets: tuple[Subnet, ...] = ()


class Disk(Struct, frozen=True):
    volume_size: Quantity | None = None


class BlockDevice(Struct, frozen=True):
    device_name: str = ""
    root_volume: bool = False
    ebs: Disk = Disk()


class SelectorTerm(Struct, frozen=True):
    alias: str = ""
    id: str = ""
    name: str = ""
    ssm_parameter: str = ""
    tags: Labels = {}


class EC2ClassSpec(Struct, frozen=True):
    kubelet: Kubelet | None = None
    block_device_mappings: tuple[BlockDevice, ...] = ()
    instance_store_policy: str = ""
    ami_family: str = ""
    ami_selector_terms: tuple[SelectorTerm, ...] = ()
    subnet_selector_terms: tuple[SelectorTerm, ...] = ()
    security_group_selector_terms: tuple[SelectorTerm, ...] = ()
    role: str = ""
    instance_profile: str = ""


class EC2NodeClass(Object, frozen=True):
    API, PLURAL, NAMESPACED, OPTIONAL = "karpenter.k8s.aws/v1", "ec2nodeclasses", False, True

    spec: EC2ClassSpec = EC2ClassSpec()
    status: ClassStatus = ClassStatus()

    def over(self, base: NodeSettings) -> NodeSettings:
        spec = self.spec
        family = (spec.ami_family or next((term.alias for term in spec.ami_selector_terms), "")).lower()
        windows = family.startswith("windows")
        system = (Requirement(OS, "In", ("windows" if windows else "linux",)),) if family not in ("", "custom") else ()
        return replace(
            base,
            kubelet=spec.kubelet or base.kubelet,
            disk=_gibibytes(self._disk(family)),
            uses_instance_store=spec.instance_store_policy == "RAID0",
            requirements=system,
            template=(replace(spec, kubelet=None),),
        )

    def _disk(self, family: str) -> Quantity:
        """Mirrors the AWS provider's `ephemeralStorage`."""
        name, default = next(device for start, device in _DEVICES.items() if family.startswith(start))
        mappings = self.spec.block_device_mappings
        named = mappings[-1:] if family == "custom" else (each for each in mappings if each.device_name in ("", name))
        sizes = (each.ebs.volume_size for each in (*(each for each in mappings if each.root_volume), *named))
        return next(filter(None, sizes), default)


class EphemeralStorage(Struct, frozen=True):
    size: Quantity = "80Gi"


class AutoClassSpec(Struct, frozen=True):
    ephemeral_storage: EphemeralStorage = EphemeralStorage()


class NodeClass(Object, frozen=True):
    API, PLURAL, NAMESPACED, OPTIONAL = "eks.amazonaws.com/v1", "nodeclasses", False, True

    spec: AutoClassSpec = AutoClassSpec()
    status: ClassStatus = ClassStatus()

    def over(self, base: NodeSettings) -> NodeSettings:
        return replace(base, disk=_gibibytes(self.spec.ephemeral_storage.size))


def unread_class(name: str, kubelet: Kubelet | None, *, auto_mode: bool) -> NodeSettings:
    return replace(_AUTO_MODE if auto_mode else NodeSettings(kubelet=kubelet or Kubelet()), name=name, is_read=not name)


def with_node_class(pool: Pool, snapshot: Snapshot) -> Pool:
    """The class may be in the pool's own file, or else in the cluster."""
    base, kind = pool.node_class, class_kind(pool)
    if base.is_read or not (found := snapshot.get(kind, base.name)):
        return pool
    read, ready = found.over(base), condition(found.status.conditions, "Ready")
    zones = tuple(dict.fromkeys(each.zone for each in found.status.subnets if each.zone))
    subnets: Selector = (Requirement(ZONE, "In", zones),) if zones else ()
    fault = f"has the {found.kind} {base.name}, which is not Ready" if ready.status == "False" else ""
    return replace(pool, node_class=replace(read, is_read=True, requirements=read.requirements + subnets, fault=fault))


def class_kind(pool: Pool) -> type[EC2NodeClass | NodeClass]:
    return NodeClass if pool.auto_mode else EC2NodeClass


def fault_of(pool: Pool, snapshot: Snapshot) -> str:
    """Completes a sentence that says why it launches nothing. An input with no class at all says nothing of its own."""
    own, kind = pool.node_class, class_kind(pool)
    is_missing = not own.is_read and snapshot.all(kind)
    return (
        pool.fault or own.fault or (f"names the {kind.__name__} {own.name}, which does not exist" if is_missing else "")
    )


def _gibibytes(size: Quantity) -> int:
    return thousandths(size) // (ONE * 2**30)
