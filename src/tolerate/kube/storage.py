"""Volumes and their drivers."""

from tolerate.kube.base import Object, Struct
from tolerate.kube.pods import CSISource
from tolerate.kube.selectors import NodeSelector


class ClaimSpec(Struct, frozen=True):
    volume_name: str = ""
    storage_class_name: str = ""
    access_modes: tuple[str, ...] = ()


class PersistentVolumeClaim(Object, frozen=True):
    PLURAL = "persistentvolumeclaims"

    spec: ClaimSpec = ClaimSpec()


class VolumeAffinity(Struct, frozen=True):
    required: NodeSelector | None = None


class VolumeSpec(Struct, frozen=True):
    node_affinity: VolumeAffinity = VolumeAffinity()
    csi: CSISource | None = None


class PersistentVolume(Object, frozen=True):
    PLURAL, NAMESPACED = "persistentvolumes", False

    spec: VolumeSpec = VolumeSpec()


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
