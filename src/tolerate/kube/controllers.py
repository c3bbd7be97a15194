"""The built-in kinds that make pods from a template, and disruption budgets.

The controllers differ little, so they share one shape.
"""

from typing import Annotated, ClassVar

from msgspec import Meta, field

from tolerate.kube.base import Condition, ManagedMetadata, Object, Struct, condition
from tolerate.kube.pods import Present, Template
from tolerate.kube.selectors import LabelSelector

CountOrPercent = int | Annotated[str, Meta(pattern=r"^[0-9]{1,9}%?$")]


class RollingUpdate(Struct, frozen=True):
    max_surge: CountOrPercent | None = None
    max_unavailable: CountOrPercent | None = None
    partition: int | None = None


class Strategy(Struct, frozen=True):
    type: str = ""
    rolling_update: RollingUpdate | None = None


class ExitCodes(Struct, frozen=True):
    operator: str = ""
    values: tuple[int, ...] = ()


class PodFailureRule(Struct, frozen=True):
    action: str = ""
    on_exit_codes: ExitCodes | None = None
    on_pod_conditions: tuple[Condition, ...] = ()


class PodFailurePolicy(Struct, frozen=True):
    rules: tuple[PodFailureRule, ...] = ()


class JobTemplate(Struct, frozen=True):
    spec: "ControllerSpec"


class ControllerSpec(Struct, frozen=True):
    replicas: int = 1
    selector: LabelSelector | None = None
    template: Template = field(default_factory=Template)
    job_template: JobTemplate | None = None
    paused: bool = False
    suspend: bool = False
    strategy: Strategy = Strategy()
    update_strategy: Strategy = Strategy()
    volume_claim_templates: tuple[Present, ...] = ()
    pod_management_policy: str = "OrderedReady"
    completions: int | None = None
    parallelism: int = 1
    backoff_limit: int | None = None
    backoff_limit_per_index: int | None = None
    max_failed_indexes: int | None = None
    pod_failure_policy: PodFailurePolicy | None = None
    pod_replacement_policy: str = ""


class ControllerStatus(Struct, frozen=True):
    observed_generation: int = 0
    replicas: int = 0
    ready_replicas: int = 0
    available_replicas: int = 0
    updated_replicas: int = 0
    desired_number_scheduled: int = 0
    current_number_scheduled: int = 0
    updated_number_scheduled: int = 0
    number_available: int = 0
    current_revision: str = ""
    update_revision: str = ""
    succeeded: int = 0
    failed: int = 0
    failed_indexes: str = ""
    conditions: tuple[Condition, ...] = ()


class Controller(Object, frozen=True):
    API = "apps/v1"
    POD_SPEC: ClassVar[str] = "/spec/template/spec"

    metadata: ManagedMetadata = field(default_factory=ManagedMetadata)
    spec: ControllerSpec = field(default_factory=ControllerSpec)
    status: ControllerStatus = ControllerStatus()

    @property
    def template(self) -> Template:
        return (self.spec.job_template or self).spec.template

    @property
    def ended(self) -> bool:
        """Only a Job ever does."""
        return any(condition(self.status.conditions, end).status == "True" for end in ("Complete", "Failed"))

    @property
    def partition(self) -> int:
        rolling = self.spec.update_strategy.rolling_update
        return (rolling.partition or 0) if rolling else 0


class DaemonSet(Controller, frozen=True):
    PLURAL = "daemonsets"


class Deployment(Controller, frozen=True):
    PLURAL = "deployments"


class StatefulSet(Controller, frozen=True):
    PLURAL = "statefulsets"


class ReplicaSet(Controller, frozen=True):
    PLURAL = "replicasets"


class Job(Controller, frozen=True):
    API, PLURAL = "batch/v1", "jobs"


class CronJob(Controller, frozen=True):
    API, PLURAL = "batch/v1", "cronjobs"
    POD_SPEC = "/spec/jobTemplate/spec/template/spec"


CONTROLLERS = (DaemonSet, Deployment, StatefulSet, ReplicaSet, Job, CronJob)
REVISION_LABEL = "controller-revision-hash"
TEMPLATE_HASH = "pod-template-hash"


class RevisionSpec(Struct, frozen=True):
    template: Template = field(default_factory=Template)


class RevisionData(Struct, frozen=True):
    spec: RevisionSpec = field(default_factory=RevisionSpec)


class ControllerRevision(Object, frozen=True):
    API, PLURAL = "apps/v1", "controllerrevisions"

    revision: int = 0
    data: RevisionData = field(default_factory=RevisionData)

    @property
    def template(self) -> Template:
        return self.data.spec.template


class BudgetSpec(Struct, frozen=True):
    selector: LabelSelector | None = None
    min_available: CountOrPercent | None = None
    max_unavailable: CountOrPercent | None = None
    unhealthy_pod_eviction_policy: str = ""


class BudgetStatus(Struct, frozen=True):
    observed_generation: int = 0
    expected_pods: int = 0
    desired_healthy: int = 0
    current_healthy: int = 0
    disruptions_allowed: int = 0
    conditions: tuple[Condition, ...] = ()


class PodDisruptionBudget(Object, frozen=True):
    """A drain honours it; a taint does not."""

    API, PLURAL = "policy/v1", "poddisruptionbudgets"

    metadata: ManagedMetadata = field(default_factory=ManagedMetadata)
    spec: BudgetSpec = field(default_factory=BudgetSpec)
    status: BudgetStatus | None = None
