"""How a pod's volumes narrow its nodes."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from tolerate.kube.pods import ClaimSpec, Pod
from tolerate.kube.selectors import Requirement
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.storage import PersistentVolume, PersistentVolumeClaim, StorageClass
from tolerate.kube.wording import some
from tolerate.scheduler.journal import Entry, Reader
from tolerate.scheduler.nodeindex import NodeIndex, NodeSet, union
from tolerate.scheduler.resources import thousandths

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


class UnboundClaim(NamedTuple):
    name: str
    spec: ClaimSpec
    # None if there is no such class, or it was not read.
    storage_class: StorageClass | None

    @property
    def follows_pod(self) -> bool:
        """Its volume is chosen once the pod has a node."""
        return bool(self.storage_class and self.storage_class.volume_binding_mode == "WaitForFirstConsumer")


def unbound_claims(snapshot: Snapshot, pod: Pod) -> Iterator[UnboundClaim]:
    """Of a new pod, which gets a new claim for each ephemeral volume."""
    for volume in pod.spec.volumes:
        if volume.ephemeral:
            name, spec = "for its ephemeral volume", volume.ephemeral.volume_claim_template.spec
        elif (source := volume.persistent_volume_claim) and (
            claim := snapshot.get(PersistentVolumeClaim, source.claim_name, pod.namespace)
        ):
            name, spec = claim.name, claim.spec
        else:
            continue
        if not spec.volume_name:
            yield UnboundClaim(name, spec, _class_of(snapshot, spec))


def _class_of(snapshot: Snapshot, spec: ClaimSpec) -> StorageClass | None:
    if spec.storage_class_name is not None:
        return snapshot.get(StorageClass, spec.storage_class_name)
    defaults = (c for c in snapshot.all(StorageClass) if c.metadata.known_annotations.is_default_class == "true")
    return max(defaults, key=lambda each: each.metadata.creation_timestamp or snapshot.now, default=None)


def nodes_binding(snapshot: Snapshot, index: NodeIndex, claim: UnboundClaim) -> NodeSet:
    """Mirrors `FindPodVolumes`: the nodes that a free volume reaches, and those for which one can be made."""
    assert claim.storage_class
    size = thousandths(claim.spec.resources.requests.get("storage", 0)) if claim.spec.resources else 0
    nodes = union(
        nodes_reaching(index, volume)
        for volume in free_volumes(snapshot, claim.storage_class.name)
        if thousandths((volume.spec.capacity or {}).get("storage", 0)) >= size
        and set(volume.spec.access_modes) >= set(claim.spec.access_modes)
    )
    if not claim.storage_class.provisions:
        return nodes
    terms = (term.match_label_expressions for term in claim.storage_class.allowed_topologies)
    allowed = [index.labelled(tuple(replace(each, operator="In") for each in term)) for term in terms]
    return nodes | union(allowed or [index.all])


def free_volumes(snapshot: Snapshot, storage_class: str) -> Iterator[PersistentVolume]:
    volumes = snapshot.all(PersistentVolume)
    return (each for each in volumes if each.spec.claim_ref is None and each.spec.storage_class_name == storage_class)


def spell_place(volume: PersistentVolume) -> str:
    """The labels of the nodes that can use it."""
    return str(
        volume.spec.node_affinity.required or some([f"{k}={v}" for k, v in volume.labels.items() if "zone" in k])
    )


def drivers_of(snapshot: Snapshot, pod: Pod) -> set[str]:
    """The CSI drivers that its node needs."""
    drivers = {volume.csi.driver for volume in pod.spec.volumes if volume.csi}
    drivers |= {volume.spec.driver for _, volume in claimed_volumes(snapshot, pod) if volume and volume.spec.driver}
    classes = filter(None, (claim.storage_class for claim in unbound_claims(snapshot, pod)))
    return drivers | {each.provisioner for each in classes}


class ClaimUsers:
    """The pods that use each claim, for the claims that only one pod or one node can use at a time."""

    def __init__(self, snapshot: Snapshot, journal: list[Entry]) -> None:
        self._snapshot, self._journal = snapshot, Reader(journal)
        self._users: dict[tuple[str, str], Counter[tuple[int, bool]]] = defaultdict(Counter)

    def in_use(self, pod: Pod) -> Iterator[str]:
        """Its ReadWriteOncePod claims that another pod has. Mirrors the VolumeRestrictions plugin."""
        return (name for name in self._claims(pod, "ReadWriteOncePod") if self._of(pod, name))

    def attached(self, pod: Pod) -> Iterator[tuple[str, NodeSet]]:
        """Its ReadWriteOnce claims that a running pod has, each with that pod's node. The scheduler ignores this."""
        for name in self._claims(pod, "ReadWriteOnce"):
            if nodes := union(1 << position for position, active in self._of(pod, name) if active):
                yield name, nodes

    def _claims(self, pod: Pod, mode: str) -> Iterator[str]:
        claims = (self._snapshot.get(PersistentVolumeClaim, name, pod.namespace) for name in pod.spec.claims)
        return (claim.name for claim in claims if claim and claim.spec.access_modes == (mode,))

    def _of(self, pod: Pod, claim: str) -> Counter[tuple[int, bool]]:
        for user, position, sign in self._journal.news():
            for name in user.spec.claims:
                self._users[user.namespace, name][position, user.active] += sign
        return +self._users[pod.namespace, claim]
