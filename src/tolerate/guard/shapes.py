"""The forms in which the guard holds objects, since it holds every pod for as long as it runs."""

from functools import lru_cache

import msgspec
from msgspec.structs import replace

from tolerate.clients.kube import decode_json
from tolerate.kube import nodes
from tolerate.kube.base import Condition, Metadata, Object, condition
from tolerate.kube.pods import Pod, PodSpec, PodStatus


class VersionedMetadata(Metadata, frozen=True):
    resource_version: str = ""


class Node(nodes.Node, frozen=True):
    """With the version that tells one arrival of a taint from the next."""

    metadata: VersionedMetadata = msgspec.field(default_factory=VersionedMetadata)


def _slim(pod: Pod) -> Pod:
    spec, status = pod.spec, pod.status
    common = _shared_spec(msgspec.msgpack.encode(replace(spec, node_name="", affinity=None)))
    ready = condition(status.conditions, "Ready").status
    marks = tuple(each for each in status.conditions if each.type == "DisruptionTarget")
    return Pod(
        pod.metadata,
        replace(common, node_name=spec.node_name, affinity=spec.affinity),
        _shared_status(status.phase, status.reason, ready, marks),
    )


@lru_cache(maxsize=2048)
def _shared_spec(encoded: bytes) -> PodSpec:
    return msgspec.msgpack.decode(encoded, type=PodSpec)


@lru_cache(maxsize=64)
def _shared_status(phase: str, reason: str, ready: str, marks: tuple[Condition, ...]) -> PodStatus:
    """All that planning and recording ask of a pod's status."""
    return PodStatus(phase, reason, conditions=(Condition("Ready", ready), *marks))


def decoded(raw: msgspec.Raw, kind: type[Object]) -> Object:
    item = decode_json(raw, Node if kind is nodes.Node else kind)
    return _slim(item) if isinstance(item, Pod) else item
