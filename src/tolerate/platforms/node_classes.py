"""Karpenter's and EKS Auto Mode's node classes, and what they make of a pool's nodes."""

import re
from hashlib import sha256

from msgspec import field
from msgspec.structs import replace

from tolerate.kube.base import Condition, Labels, Object, Quantity, Struct, condition
from tolerate.kube.nodes import OS
from tolerate.kube.selectors import Requirement
from tolerate.kube.snapshot import Snapshot
from tolerate.platforms.ec2 import TRAIT, Kubelet
from tolerate.platforms.pools import NodeSettings, Pool, SelectorTerm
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
    id: str = ""
    zone: str = ""


class ClassStatus(Struct, frozen=True):
    conditions: tuple[Condition, ...] = ()
    subnets: tuple[Subnet, ...] = ()


class Disk(Struct, frozen=True):
    volume_size: Quantity | None = None
    volume_type: str = ""
    encrypted: bool | None = None
    iops: int | None = None
    throughput: int | None = None
    delete_on_termination: bool | None = None
    kms_key: str = field(default="", name="kmsKeyID")
    snapshot: str = field(default="", name="snapshotID")


class BlockDevice(Struct, frozen=True):
    device_name: str = ""
    root_volume: bool = False
    ebs: Disk = Disk()


class ClassKubelet(Kubelet, frozen=True):
    cluster_dns: tuple[str, ...] = field(default=(), name="clusterDNS")
    cpu_cfs_quota: bool | None = field(default=None, name="cpuCFSQuota")
    eviction_soft: Labels = {}
    eviction_soft_grace_period: Labels = {}
    eviction_max_pod_grace_period: int | None = None
    image_gc_high: int | None = field(default=None, name="imageGCHighThresholdPercent")
    image_gc_low: int | None = field(default=None, name="imageGCLowThresholdPercent")


class MetadataOptions(Struct, frozen=True):
    http_endpoint: str = "enabled"
    http_ipv6: str = field(default="disabled", name="httpProtocolIPv6")
    http_put_response_hop_limit: int = 1
    http_tokens: str = "required"


class EC2ClassSpec(Struct, frozen=True):
    kubelet: ClassKubelet | None = None
    block_device_mappings: tuple[BlockDevice, ...] = ()
    instance_store_policy: str = ""
    ami_family: str = ""
    ami_selector_terms: tuple[SelectorTerm, ...] = ()
    subnet_selector_terms: tuple[SelectorTerm, ...] = ()
    security_group_selector_terms: tuple[SelectorTerm, ...] = ()
    role: str = ""
    instance_profile: str = ""
    metadata_options: MetadataOptions = MetadataOptions()
    detailed_monitoring: bool | None = None
    public_address: bool | None = field(default=None, name="associatePublicIPAddress")
    context: str = ""
    tags: Labels = {}
    user_data: str = ""

    @property
    def digested(self) -> "EC2ClassSpec":
        """With nothing that could be a secret."""
        return replace(self, tags=digests(self.tags), user_data=self.user_data and digest(self.user_data))


class EC2NodeClass(Object, frozen=True):
    API, PLURAL, NAMESPACED, OPTIONAL = "karpenter.k8s.aws/v1", "ec2nodeclasses", False, True

    spec: EC2ClassSpec = EC2ClassSpec()
    status: ClassStatus = ClassStatus()

    def over(self, base: NodeSettings) -> NodeSettings:
        spec = self.spec
        family = (
            (spec.ami_family or next((term.alias for term in spec.ami_selector_terms), "")).partition("@")[0].lower()
        )
        windows = family.startswith("windows")
        system = (Requirement(OS, "In", ("windows" if windows else "linux",)),) if family not in ("", "custom") else ()
        return replace(
            base,
            kubelet=spec.kubelet or (Kubelet() if base.is_read else base.kubelet),
            disk=_gibibytes(self._disk(family)),
            uses_instance_store=spec.instance_store_policy == "RAID0",
            requirements=system,
            needs_device_plugin=family.startswith("al2"),
            subnet_terms=spec.subnet_selector_terms,
            group_terms=spec.security_group_selector_terms,
            template=(replace(spec.digested, kubelet=None, ami_family=family, subnet_selector_terms=()),),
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
    """The class may be in the pool's own file, or else in the cluster. Only the cluster's has a status."""
    given = pool.node_class
    if not (found := snapshot.get(class_kind(pool), given.name)):
        return pool
    is_ready = condition(found.status.conditions, "Ready").status != "False"
    live = replace(
        found.over(given),
        is_read=True,
        zones={each.id or each.zone: each.zone for each in found.status.subnets if each.zone},
        fault="" if is_ready else f"has the {found.kind} {given.name}, which is not Ready",
    )
    if not given.is_read:
        return replace(pool, node_class=live)
    if given.subnet_terms == live.subnet_terms:
        fault = "" if given.drifts_from(live) else live.fault
        return replace(pool, node_class=replace(given, zones=live.zones, fault=fault))
    ids = [term.id for term in given.subnet_terms]
    zones = {each: live.zones[each] for each in ids} if live.zones.keys() >= set(ids) else {}
    # Tags may select a single subnet, where the ones that it drops had more.
    fewest = len(ids) if all(ids) else int(any(term not in given.subnet_terms for term in live.subnet_terms))
    return replace(pool, node_class=replace(given, zones=zones), subnets=0 if zones else fewest)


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


def digest(text: str) -> str:
    """It shows a change, and is too short to confirm a guess at what it hides."""
    return text if re.fullmatch("sha256:[0-9a-f]{4}", text) else f"sha256:{sha256(text.encode()).hexdigest()[:4]}"


def digests(values: Labels | None) -> Labels:
    return {key: digest(text) for key, text in (values or {}).items()}
