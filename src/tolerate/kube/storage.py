"""Volumes and their drivers."""

from tolerate.kube.base import Object, Quantity, Struct
from tolerate.kube.pods import ClaimSpec, CSISource, Present
from tolerate.kube.selectors import NodeSelector, Selector


class PersistentVolumeClaim(Object, frozen=True):
    PLURAL = "persistentvolumeclaims"

    spec: ClaimSpec = ClaimSpec()


class VolumeAffinity(Struct, frozen=True):
    required: NodeSelector | None = None


class VolumeSpec(Struct, frozen=True):
    node_affinity: VolumeAffinity = VolumeAffinity()
    csi: CSISource | None = None
    aws_elastic_block_store: Present | None = None
    storage_class_name: str = ""
    access_modes: tuple[str, ...] = ()
    capacity: dict[str, Quantity] | None = None
    claim_ref: Present | None = None

    @property
    def driver(self) -> str:
        """The in-tree plugin has been migrated to its CSI driver."""
        return self.csi.driver if self.csi else "" if self.aws_elastic_block_store is None else "ebs.csi.aws.com"


class PersistentVolume(Object, frozen=True):
    PLURAL, NAMESPACED = "persistentvolumes", False

    spec: VolumeSpec = VolumeSpec()


class TopologyTerm(Struct, frozen=True):
    # They have no operator, and mean In.
    match_label_expressions: Selector = ()


class StorageClass(Object, frozen=True):
    API, PLURAL, NAMESPACED = "storage.k8s.io/v1", "storageclasses", False

    provisioner: str = ""
    volume_binding_mode: str = "Immediate"
    allowed_topologies: tuple[TopologyTerm, ...] = ()

    @property
    def provisions(self) -> bool:
        return self.provisioner != "kubernetes.io/no-provisioner"


class VolumeLimit(Struct, frozen=True):
    count: int | None = None


class NodeDriver(Struct, frozen=True):
    name: str = ""
    allocatable: VolumeLimit = VolumeLimit()


class CSINodeSpec(Struct, frozen=True):
    drivers: tuple[NodeDriver, ...] | None = None


class CSINode(Object, frozen=True):
    API, PLURAL, NAMESPACED = "storage.k8s.io/v1", "csinodes", False

    spec: CSINodeSpec = CSINodeSpec()
