"""What every format is given, and what it gives back."""

import hashlib
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from tolerate.cluster.owners import Owner, owner_of
from tolerate.kube.base import Ref, plain
from tolerate.kube.controllers import Controller
from tolerate.kube.pods import Affinity
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.taints import Taint, Tolerations
from tolerate.kube.workloads import Workload
from tolerate.results.addons import Addon
from tolerate.results.policies import StoredPolicy
from tolerate.results.record import PodField

if TYPE_CHECKING:
    from tolerate.clients.eks_values import Schema

Document = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Entry:
    """One workload, and the whole value that a field of its pod template should have."""

    workload: Workload
    controller: Controller
    field: PodField
    after: Tolerations | Affinity
    # The taints that `after` is for.
    taints: tuple[Taint, ...] = ()

    @cached_property
    def owner(self) -> Owner:
        return owner_of(self.workload)

    @property
    def before(self) -> Any:
        return getattr(self.controller.template.spec, self.field)

    @property
    def value(self) -> Any:
        return plain(self.after)

    def overriding(self, *earlier: Affinity | None) -> Any:
        """The value for a tool that merges maps. There, a list that is left out stays, so it is emptied."""
        value = self.value
        if self.field == "affinity":
            for name in (name for old in (self.before, *earlier) for name in plain(old or {}).get("podAffinity", ())):
                value.setdefault("podAffinity", {}).setdefault(name, [])
        return value


class Installed(NamedTuple):
    """An add-on as EKS has it now."""

    addon: Addon
    schema: "Schema"


@dataclass(frozen=True)
class Context:
    snapshot: Snapshot
    # The folder as the user gave it, for the commands that are printed.
    folder: str
    # The node label that `spread` was given.
    across: str
    # By name; None where EKS was not asked.
    addons: Mapping[str, Installed] | None = None
    # The flags that send `aws eks` to the cluster.
    eks_flags: Sequence[str] = ("--cluster-name", "CLUSTER")
    # Each taint's admission policy, installed or not; none where the cluster is not known to serve them.
    policies: Sequence[StoredPolicy] = ()

    def path(self, name: str) -> str:
        return f"{self.folder.rstrip('/')}/{name}"


class File(NamedTuple):
    name: str
    body: str
    entries: Sequence[Entry]
    # How to apply it: in sentences, and as a command where there is one.
    how: str
    command: str | None = None
    # It holds the user's own settings, which may be secret.
    private: bool = False
    # The workloads that it goes on covering, beyond its entries.
    also: Collection[Ref] = ()


class Format(Protocol):
    """Each format is a module with these two functions."""

    def obstacle(self, entry: Entry, context: Context) -> str | None:
        """Why it cannot express this entry; None if it can."""

    def files(self, entries: Sequence[Entry], context: Context) -> list[File]: ...


def name_part(text: str) -> str:
    """A name from the input as part of a file's name. Unlike names stay unlike, and none leaves the folder."""
    if re.fullmatch(r"[a-z0-9][a-z0-9-]{0,62}", text):
        return text
    digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]
    return f"{re.sub('[^a-z0-9-]+', '_', text.lower())[:50]}_{digest}"
