"""A workload's pods and templates are nearly alike, so their equal parts are held once."""

from typing import Any, TypeVar

import msgspec
from msgspec.structs import force_setattr

from tolerate.kube.base import Object
from tolerate.kube.controllers import Controller
from tolerate.kube.pods import Pod

K = TypeVar("K", bound=Object)

_OF_METADATA = ("labels", "owner_references")
_OF_SPEC = (
    "containers",
    "init_containers",
    "tolerations",
    "volumes",
    "affinity",
    "node_selector",
    "topology_spread_constraints",
)
_OF_STATUS = ("container_statuses", "init_container_statuses")
_encode = msgspec.msgpack.Encoder().encode


class Sharing:
    """Use one for a whole reading, on objects that were just decoded and that nothing else holds yet."""

    def __init__(self) -> None:
        self._parts: dict[int, Any] = {}
        self._latest: dict[str, Any] = {}

    def share(self, item: K) -> K:
        if isinstance(item, Pod):
            self._share_fields(item.metadata, _OF_METADATA)
            self._share_fields(item.spec, _OF_SPEC)
            self._share_fields(item.status, _OF_STATUS)
        elif isinstance(item, Controller):
            self._share_fields(item.metadata, _OF_METADATA)
            self._share_fields(item.template.metadata, _OF_METADATA)
            self._share_fields(item.template.spec, _OF_SPEC)
        return item

    def _share_fields(self, holder: msgspec.Struct, names: tuple[str, ...]) -> None:
        for name in names:
            if part := getattr(holder, name):
                # A workload's pods are listed together, so the latest one usually has it.
                if (known := self._latest.get(name)) != part:
                    # Parts hold dicts, which have no hash of their own.
                    known = self._parts.setdefault(hash(_encode(part)), part)
                    known = self._latest[name] = known if known == part else part
                force_setattr(holder, name, known)
