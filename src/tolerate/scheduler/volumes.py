"""How a pod's volumes narrow its nodes."""

from collections.abc import Iterator

from tolerate.kube.pods import Pod
from tolerate.kube.selectors import Requirement
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.storage import PersistentVolume, PersistentVolumeClaim
from tolerate.scheduler.nodeindex import NodeIndex, NodeSet, union

_ZONE_LABELS = {
    f"{prefix}/{level}": f"topology.kubernetes.io/{level}"
    for prefix in ("topology.kubernetes.io", "failure-domain.beta.kubernetes.io")
    for level in ("zone", "region")
}


def claimed_volumes(snapshot: Snapshot, pod: Pod) -> Iterator[tuple[str, PersistentVolume | None]]:
    """Each claim's name and volume; None where the claim is not bound, or either was not read."""
    for name in pod.spec.claims:
        claim = snapshot.get(PersistentVolumeClaim, name, pod.namespace)
        yield name, snapshot.get(PersistentVolume, claim.spec.volume_name) if claim else None


def nodes_reaching(index: NodeIndex, volume: PersistentVolume) -> NodeSet:
    """Mirrors the VolumeBinding and VolumeZone plugins, for a bound volume."""
    nodes = index.matching(volume.spec.node_affinity.required)
    for key in _ZONE_LABELS.keys() & volume.labels.keys():
        zoned = union(index.meeting(Requirement(label, "Exists")) for label in _ZONE_LABELS)
        zones = tuple(volume.labels[key].split("__"))
        nodes &= ~zoned | union(index.meeting(Requirement(k, "In", zones)) for k in (key, _ZONE_LABELS[key]))
    return nodes
