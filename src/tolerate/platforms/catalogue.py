"""The format of the files in `data/`, one for each platform, and the look-ups across them all."""

import re
import tomllib
from collections.abc import Iterable
from enum import StrEnum
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import TypeVar

import msgspec

from tolerate.kube.base import Labels, Ref
from tolerate.kube.selectors import Requirement
from tolerate.kube.taints import Taint
from tolerate.kube.workloads import Workload
from tolerate.results.record import PodField

E = TypeVar("E", bound="Entry")


class TaintClass(StrEnum):
    DEAD = "dead"
    STARTING = "starting"
    DRAINING = "draining"
    PRESSURE = "pressure"
    CONTROL_PLANE = "control-plane"
    # Kept for system add-ons.
    SYSTEM = "system"
    # Another operating system or architecture, or a virtual node.
    FOREIGN = "foreign"
    # Kept for the pods that use the node's devices.
    HARDWARE = "hardware"
    DEDICATED = "dedicated"

    @property
    def is_transient(self) -> bool:
        """It reports a state of the node, which is to be repaired and not tolerated."""
        return self in (TaintClass.DEAD, TaintClass.STARTING, TaintClass.DRAINING, TaintClass.PRESSURE)


class Provides(StrEnum):
    """What other pods may need of a component, beside its role."""

    CREDENTIALS = "credentials"
    NODE_LABELS = "node-labels"
    NODE_POOLS = "node-pools"
    NODE_GROUP_SCALING = "node-group-scaling"
    # A pod network that routes Services in place of kube-proxy: by default, or if it is set up to.
    SERVICE_ROUTING = "service-routing"
    OPTIONAL_SERVICE_ROUTING = "optional-service-routing"


class Entry(msgspec.Struct, frozen=True, rename="camel", forbid_unknown_fields=True, kw_only=True):
    """Keys, images and resources may have the shell's `*`."""


class KnownTaint(Entry, frozen=True):
    keys: tuple[str, ...]
    taint_class: TaintClass = msgspec.field(name="class")
    value: str | None = None
    # No agent on the node is needed to remove it.
    removed_by_platform: bool = False
    # Its value is the Unix time at which it was set.
    dated: bool = False


class Component(Entry, frozen=True):
    """A workload is this component if it shows every sign that is stated."""

    # The last parts of an image's repository, so that a mirror counts too.
    images: tuple[str, ...] = ()
    kinds: tuple[str, ...] = ()
    static: bool = False
    namespaces: tuple[str, ...] = ()
    containers: tuple[str, ...] = ()
    pod_label: str = ""
    priority_class: str = ""
    argument: str = ""

    role: str = ""
    provides: tuple[Provides, ...] = ()
    # The CSI drivers and extended resources that it serves, and the keys of the startup taints that it removes.
    serves: tuple[str, ...] = ()
    removes: tuple[str, ...] = ()

    def shows_in(self, workload: Workload) -> bool:
        """By every sign but the image."""
        spec = workload.template.spec
        return (
            (not self.kinds or workload.ref.kind in self.kinds)
            and (not self.namespaces or workload.ref.namespace in self.namespaces)
            and (not self.static or workload.is_static)
            and self.priority_class in ("", spec.priority_class_name)
            and (not self.pod_label or self.pod_label in workload.template.metadata.labels)
            and (not self.containers or any(each.name in self.containers for each in spec.containers))
            and (
                not self.argument or any(self.argument in word for c in spec.containers for word in c.command + c.args)
            )
        )


class Login(Entry, frozen=True):
    pod: str
    namespaces: tuple[str, ...]
    container: str


class Lock(Entry, frozen=True):
    """A taint that a batch scheduler puts on a node while a job runs there."""

    alias: str
    taint: Taint
    job: str
    # The nodes that can be locked have it, and so do the pods that run the jobs.
    node_label: str
    container: str
    required: tuple[Ref, ...]
    login: Login


class PlatformOwner(Entry, frozen=True):
    """A platform that manages workloads, and resets their whole template."""

    tool: str
    title: str
    to_last: str
    to_last_affinity: str
    managers: tuple[str, ...] = ()
    labels: Labels = {}
    # Counts only in a dump that has no managed fields.
    hint_label: str = ""


class AddonPart(Entry, frozen=True):
    """One workload of a managed add-on."""

    addon: str
    workload: Ref | None = None
    optional: bool = False
    # The section of the configuration values that is about this workload, and the fields that it takes.
    section: tuple[str, ...] = ()
    fields: tuple[PodField, ...] = ("tolerations", "affinity")
    # The add-on ignores the tolerations unless this setting is false.
    tolerate_all: tuple[str, ...] | None = None

    def path(self, field: PodField) -> tuple[str, ...] | None:
        """None where the add-on has no such setting."""
        return (*self.section, field) if field in self.fields else None


class NodeLabel(Entry, frozen=True):
    key: str
    value: str

    @property
    def absent(self) -> Requirement:
        return Requirement(self.key, "NotIn", (self.value,))


class Serverless(Entry, frozen=True):
    """A service that makes a virtual node for each pod that a profile selects."""

    name: str
    label: NodeLabel
    scheduler: str
    # The other kind of node. In lower case, the value of the label's key as an annotation that opts a pod out.
    machines: str


class Upgrade(Entry, frozen=True):
    """How a platform replaces the nodes that have one of these labels."""

    labels: tuple[str, ...]
    # A sentence about a drain that does not finish.
    when_blocked: str
    # How long it gives a node's drain.
    seconds: int | None = None
    # It cordons all the old nodes first, and not only those of one wave.
    cordons_all: bool = False
    # Its drain waits for a pod that is annotated against eviction.
    heeds_annotations: bool = False


class Platform(Entry, frozen=True):
    name: str
    # The node labels that name a pool.
    pool_labels: tuple[str, ...] = ()
    # Those that say whether a node is spot capacity.
    capacity_labels: tuple[str, ...] = ()
    # The labels that the platform sets by itself.
    own_labels: tuple[str, ...] = ()
    # The prefixes of labels that an agent on the node publishes.
    discovered_labels: tuple[str, ...] = ()
    # Labels that say that a node has a device, whether or not its plugin runs.
    device_labels: tuple[str, ...] = ()
    # The addresses at which an agent on the node serves credentials.
    credential_addresses: tuple[str, ...] = ()
    # Pod annotations that keep an autoscaler from evicting.
    keep_annotations: tuple[str, ...] = ()
    # Nodes that run no DaemonSet, and those whose network, DNS and storage need none.
    virtual_nodes: tuple[NodeLabel, ...] = ()
    managed_nodes: tuple[NodeLabel, ...] = ()
    serverless: tuple[Serverless, ...] = ()
    taints: tuple[KnownTaint, ...] = ()
    # Pairs of taint keys that mean the same.
    renamed_keys: tuple[frozenset[str], ...] = ()
    locks: tuple[Lock, ...] = ()
    owners: tuple[PlatformOwner, ...] = ()
    addons: tuple[AddonPart, ...] = ()
    components: tuple[Component, ...] = ()
    upgrades: tuple[Upgrade, ...] = ()


def read_data(file: Traversable, shape: type[E]) -> E:
    return msgspec.convert(tomllib.loads(file.read_text("utf-8")), shape)


PLATFORMS = tuple(
    read_data(file, Platform)
    for file in sorted((files(__package__) / "data").iterdir(), key=lambda file: file.name)
    if file.name.endswith(".toml")
)
POOL_LABELS = tuple(label for platform in PLATFORMS for label in platform.pool_labels)
CAPACITY_LABELS = tuple(label for platform in PLATFORMS for label in platform.capacity_labels)
OWN_LABELS = tuple(pattern for platform in PLATFORMS for pattern in platform.own_labels)
DISCOVERED_LABELS = tuple(prefix for platform in PLATFORMS for prefix in platform.discovered_labels)
DEVICE_LABELS = tuple(label for platform in PLATFORMS for label in platform.device_labels)
CREDENTIAL_ADDRESSES = tuple(address for platform in PLATFORMS for address in platform.credential_addresses)
KEEP_ANNOTATIONS = tuple(key for platform in PLATFORMS for key in platform.keep_annotations)
RENAMED_KEYS = tuple(pair for platform in PLATFORMS for pair in platform.renamed_keys)
SERVERLESS = tuple(each for platform in PLATFORMS for each in platform.serverless)
NOT_VIRTUAL = tuple(label.absent for platform in PLATFORMS for label in platform.virtual_nodes)
NOT_MANAGED = (*NOT_VIRTUAL, *(label.absent for platform in PLATFORMS for label in platform.managed_nodes))
COMPONENTS = tuple(component for platform in PLATFORMS for component in platform.components)
_OWNERS = tuple(owner for platform in PLATFORMS for owner in platform.owners)
_WITHOUT_IMAGE = tuple(component for component in COMPONENTS if not component.images)


def matches_any(patterns: tuple[str, ...], text: str) -> bool:
    """A pattern is compiled only once its fixed part is found, since compiling them all would slow every start."""
    literals, wildcards = _with_fixed_parts(patterns)
    return text in literals or any(part in text and fnmatchcase(text, pattern) for part, pattern in wildcards)


@lru_cache(maxsize=4096)
def known_taint(taint: Taint) -> KnownTaint | None:
    known = (each for platform in PLATFORMS for each in platform.taints)
    return next(
        (each for each in known if matches_any(each.keys, taint.key) and each.value in (None, taint.value)), None
    )


def components_of(workload: Workload) -> list[Component]:
    images = (container.image for container in workload.template.spec.containers)
    candidates = (*(component for image in images for component in _running(image)), *_WITHOUT_IMAGE)
    return [component for component in candidates if component.shows_in(workload)]


def needs_an_agent(taint: Taint) -> bool:
    """It is a well-known startup taint, which stays until an agent on the node is ready and removes it."""
    known = known_taint(taint)
    return known is not None and known.taint_class is TaintClass.STARTING and not known.removed_by_platform


def has_known_remover(taint: Taint) -> bool:
    return any(matches_any(component.removes, taint.key) for component in COMPONENTS)


def platform_owner(workload: Workload) -> PlatformOwner | None:
    labels, controller = workload.metadata.labels, workload.controller
    managers = {entry.manager for entry in controller.metadata.managed_fields} if controller else set()
    for owner in _OWNERS:
        if managers.intersection(owner.managers) or (owner.labels and owner.labels.items() <= labels.items()):
            return owner
    # Any other mark says more than a hint.
    annotations = workload.metadata.known_annotations
    unmarked = not (managers or annotations.helm_release or annotations.argo_tracking or annotations.last_applied)
    return next((owner for owner in _OWNERS if unmarked and owner.hint_label in labels), None)


@lru_cache(maxsize=4096)
def _running(image: str) -> tuple[Component, ...]:
    """The longest pattern comes first, since it says the most."""
    parts = re.sub(r"(:[^/@]*)?(@.*)?$", "", image).split("/")
    endings = ["/".join(parts[-length:]) for length in (3, 2, 1)]
    found = (
        component
        for ending in endings
        if matches_any(_all_images(), ending)
        for component in COMPONENTS
        if matches_any(component.images, ending)
    )
    return tuple(dict.fromkeys(found))


@cache
def _all_images() -> tuple[str, ...]:
    return tuple(image for component in COMPONENTS for image in component.images)


@cache
def _with_fixed_parts(patterns: tuple[str, ...]) -> tuple[set[str], list[tuple[str, str]]]:
    return set(patterns), [(max(pattern.split("*"), key=len), pattern) for pattern in patterns if "*" in pattern]


def upgrade_of(labels: Labels) -> Upgrade | None:
    known = (each for platform in PLATFORMS for each in platform.upgrades)
    return next((each for each in known if any(key in labels for key in each.labels)), None)


def is_control_plane(labels: Iterable[str]) -> bool:
    """The labels of such a node have the keys of its taints."""
    roles = (known_taint(Taint(key, "", "")) for key in labels if key.startswith("node-role."))
    return any(role and role.taint_class is TaintClass.CONTROL_PLANE for role in roles)
