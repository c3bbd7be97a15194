"""The admission policy for one taint, as the cluster holds it."""

from dataclasses import dataclass
from typing import Any

from tolerate.kube.base import Ref
from tolerate.kube.taints import Taint

POLICIES, BINDINGS = "mutatingadmissionpolicies", "mutatingadmissionpolicybindings"


@dataclass(frozen=True)
class StoredPolicy:
    taint: Taint
    name: str
    api_version: str
    # The whole objects; None where one is absent.
    policy: dict[str, Any] | None = None
    binding: dict[str, Any] | None = None
    listed: frozenset[Ref] = frozenset()
    # Why it could not be read.
    unread: str | None = None

    @property
    def in_force(self) -> frozenset[Ref]:
        """A policy does nothing without its binding."""
        return self.listed if self.binding else frozenset()

    def collection(self, plural: str) -> str:
        return f"/apis/{self.api_version}/{plural}"

    def url(self, plural: str) -> str:
        return f"{self.collection(plural)}/{self.name}"
