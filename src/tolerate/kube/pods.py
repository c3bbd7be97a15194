"""Pods, and the templates that they are made from."""

from typing import Any

from msgspec import field
from msgspec.structs import replace

from tolerate.kube.base import Condition, Labels, Object, Quantity, Struct, TemplateMetadata, Time, condition
from tolerate.kube.selectors import LabelSelector, NodeSelector, NodeSelectorTerm, Requirement, selector_of
from tolerate.kube.taints import Tolerations

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class Resources(Struct, frozen=True):
    requests: dict[str, Quantity] = {}
    limits: dict[str, Quantity] = {}


class Port(Struct, frozen=True):
    container_port: int = 0
    host_port: int = 0
    host_ip: str = field(default="", name="hostIP")
    protocol: str = "TCP"


class Capabilities(Struct, frozen=True):
    add: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()


class SeccompProfile(Struct, frozen=True):
    type: str = ""


class SecurityContext(Struct, frozen=True):
    """Of a container, or of its pod."""

    privileged: bool = False
    allow_privilege_escalation: bool = True
    run_as_non_root: bool | None = None
    run_as_user: int | None = None
    capabilities: Capabilities | None = None
    seccomp_profile: SeccompProfile | None = None


class Container(Struct, frozen=True):
    name: str = ""
    image: str = ""
    command: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    ports: tuple[Port, ...] = ()
    resources: Resources | None = None
    restart_policy: str = ""
    security_context: SecurityContext | None = None


class HostPath(Struct, frozen=True):
    path: str = ""


class ClaimSource(Struct, frozen=True):
    claim_name: str = ""


class CSISource(Struct, frozen=True):
    driver: str = ""


class Present(Struct, frozen=True):
    """A field of which only the presence matters."""


class ClaimSpec(Struct, frozen=True):
    volume_name: str = ""
    # None stands for the default class.
    storage_class_name: str | None = None
    access_modes: tuple[str, ...] = ()
    resources: Resources | None = None


class ClaimTemplate(Struct, frozen=True):
    spec: ClaimSpec = ClaimSpec()


class EphemeralSource(Struct, frozen=True):
    volume_claim_template: ClaimTemplate = ClaimTemplate()


class Volume(Struct, frozen=True):
    host_path: HostPath | None = None
    persistent_volume_claim: ClaimSource | None = None
    csi: CSISource | None = None
    ephemeral: EphemeralSource | None = None
    empty_dir: Present | None = None


class PodAffinityTerm(Struct, frozen=True):
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    topology_key: str = ""
    namespace_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()


class WeightedTerm(Struct, frozen=True):
    weight: int = 0
    pod_affinity_term: PodAffinityTerm = PodAffinityTerm()


class PodAffinity(Struct, frozen=True):
    required: tuple[PodAffinityTerm, ...] = field(default=(), name=_REQUIRED)
    preferred: tuple[WeightedTerm, ...] = field(default=(), name=_PREFERRED)


class NodeAffinity(Struct, frozen=True):
    required: NodeSelector | None = field(default=None, name=_REQUIRED)
    preferred: tuple[dict[str, Any], ...] = field(default=(), name=_PREFERRED)


class Affinity(Struct, frozen=True):
    node_affinity: NodeAffinity | None = None
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAffinity | None = None


class SpreadConstraint(Struct, frozen=True):
    max_skew: int = 1
    topology_key: str = ""
    when_unsatisfiable: str = ""
    label_selector: LabelSelector | None = None
    min_domains: int = 1
    node_affinity_policy: str = "Honor"
    node_taints_policy: str = "Ignore"
    match_label_keys: tuple[str, ...] = ()


class PodSpec(Struct, frozen=True):
    node_name: str = ""
    tolerations: Tolerations = ()
    node_selector: Labels = {}
    affinity: Affinity | None = None
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Resources | None = None
    overhead: dict[str, Quantity] | None = None
    volumes: tuple[Volume, ...] = ()
    host_network: bool = False
    host_pid: bool = field(default=False, name="hostPID")
    host_ipc: bool = field(default=False, name="hostIPC")
    security_context: SecurityContext | None = None
    service_account_name: str = ""
    dns_policy: str = "ClusterFirst"
    priority: int | None = None
    priority_class_name: str = ""
    preemption_policy: str = "PreemptLowerPriority"
    runtime_class_name: str = ""
    scheduler_name: str = "default-scheduler"
    scheduling_gates: tuple[Present, ...] = ()
    resource_claims: tuple[Present, ...] = ()
    termination_grace_period_seconds: int = 30
    active_deadline_seconds: int | None = None
    # The names of the fields that it sets and that the model has never heard of.
    unknown_fields: tuple[str, ...] = field(default=(), name="kubectl-tolerate/unknownFields")

    @property
    def node_affinity(self) -> NodeSelector | None:
        wanted = self.affinity and self.affinity.node_affinity
        return wanted.required if wanted else None

    @property
    def node_terms(self) -> tuple[NodeSelectorTerm, ...]:
        return self.node_affinity.node_selector_terms if self.node_affinity else ()

    @property
    def node_requirements(self) -> list[Requirement]:
        """What its node selector and affinity ask of a node's labels."""
        return [
            *selector_of(self.node_selector),
            *(requirement for term in self.node_terms for requirement in term.match_expressions),
        ]

    @property
    def pod_affinity(self) -> tuple[PodAffinityTerm, ...]:
        wanted = self.affinity and self.affinity.pod_affinity
        return wanted.required if wanted else ()

    @property
    def pod_anti_affinity(self) -> tuple[PodAffinityTerm, ...]:
        wanted = self.affinity and self.affinity.pod_anti_affinity
        return wanted.required if wanted else ()

    @property
    def claims(self) -> list[str]:
        return [v.persistent_volume_claim.claim_name for v in self.volumes if v.persistent_volume_claim]


class Template(Struct, frozen=True):
    metadata: TemplateMetadata = field(default_factory=TemplateMetadata)
    spec: PodSpec = field(default_factory=PodSpec)

    def having(self, **fields: Any) -> "Template":
        """A copy with these fields of its spec changed."""
        return Template(self.metadata, replace(self.spec, **fields))


class StateDetail(Struct, frozen=True):
    reason: str = ""
    message: str = ""
    exit_code: int = 0


class ContainerState(Struct, frozen=True):
    waiting: StateDetail | None = None
    terminated: StateDetail | None = None


class ContainerStatus(Struct, frozen=True):
    name: str = ""
    ready: bool = False
    restart_count: int = 0
    state: ContainerState = ContainerState()
    last_state: ContainerState = ContainerState()


class PodStatus(Struct, frozen=True):
    phase: str = ""
    reason: str = ""
    message: str = ""
    start_time: Time | None = None
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()

    @property
    def containers(self) -> tuple[ContainerStatus, ...]:
        """Init containers first."""
        return self.init_container_statuses + self.container_statuses


class Pod(Object, frozen=True):
    PLURAL = "pods"

    spec: PodSpec = field(default_factory=PodSpec)
    status: PodStatus = PodStatus()

    @property
    def finished(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def active(self) -> bool:
        """Neither finished nor on its way out."""
        return self.metadata.deletion_timestamp is None and not self.finished

    @property
    def ready(self) -> bool:
        return self.active and condition(self.status.conditions, "Ready").status == "True"

    @property
    def unschedulable(self) -> bool:
        """The scheduler has tried it, and found no node."""
        return not self.spec.node_name and condition(self.status.conditions, "PodScheduled").reason == "Unschedulable"

    @property
    def disruption(self) -> Condition:
        """The mark of whoever is removing it, or a blank one."""
        found = condition(self.status.conditions, "DisruptionTarget")
        return found if found.status == "True" else Condition()

    @property
    def mirror(self) -> bool:
        """It only stands for a static pod, which the kubelet runs whatever the taints."""
        return self.metadata.known_annotations.mirror is not None
