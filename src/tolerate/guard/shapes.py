"""The forms in which the guard holds objects, since it holds every pod for as long as it runs."""

from functools import lru_cache

import msgspec
from msgspec.structs import force_setattr, replace

from tolerate.model import nodes
from tolerate.model.base import Condition, Metadata, Object, condition
from tolerate.model.pods import Pod, PodSpec, PodStatus


class VersionedMetadata(Metadata, frozen=True):
    resource_version: str = ""


class Node(nodes.Node, frozen=True):
    """With the version that tells one arrival of a taint from the next."""

    metadata: VersionedMetadata = msgspec.field(default_factory=VersionedMetadata)


class _SlimPod(Pod, frozen=True):
    """Slimmed as it is decoded, so that a listing never holds all the pods in full."""

    def __post_init__(self) -> None:
        spec, status = self.spec, self.status
        common = _shared_spec(msgspec.msgpack.encode(replace(spec, node_name="", affinity=None)))
        force_setattr(self, "spec", replace(common, node_name=spec.node_name, affinity=spec.affinity))
        ready = condition(status.conditions, "Ready").status
        marks = tuple(each for each in status.conditions if each.type == "DisruptionTarget")
        force_setattr(self, "status", _shared_status(status.phase, status.reason, ready, marks))


@lru_cache(maxsize=2048)
def _shared_spec(encoded: bytes) -> PodSpec:
    return msgspec.msgpack.decode(encoded, type=PodSpec)


@lru_cache(maxsize=64)
def _shared_status(phase: str, reason: str, ready: str, marks: tuple[Condition, ...]) -> PodStatus:
    """All that planning and recording ask of a pod's status."""
    return PodStatus(phase, reason, conditions=(Condition("Ready", ready), *marks))


_SHAPES: dict[type[Object], type[Object]] = {nodes.Node: Node, Pod: _SlimPod}


def shape_of(kind: type[Object]) -> type[Object]:
    """What to decode a kind as. Pass the result through `kept`."""
    return _SHAPES.get(kind, kind)


def kept(item: Object) -> Object:
    # An object's class names its kind.
    return Pod(item.metadata, item.spec, item.status) if isinstance(item, _SlimPod) else item
