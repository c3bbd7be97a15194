"""What every Kubernetes object has: a kind, a name and metadata."""

from datetime import datetime
from typing import Annotated, Any, ClassVar, NamedTuple

import msgspec
from msgspec import field

Time = Annotated[datetime, msgspec.Meta(tz=True)]
Labels = dict[str, str]
# The API server stores any number of digits. Those left out of the two groups would be costly to work with, and without
# them an amount is still more than any node has, or less than a thousandth.
QUANTITY = (
    r"^\s*(?:\+?0+(?=[0-9]))?+([+-]?(?:[0-9]{1,30}+(?:\.[0-9]{0,30}+)?|\.[0-9]{1,30}+))[0-9]*+"
    r"([KMGTPE]i|[numkMGTPE]|[eE][+-]?0{0,30}(?:1[0-9]{2}|[0-9]{1,2}))?(?:(?<=[0-9])[0-9]*+)?\s*$"
)
Quantity = Annotated[str, msgspec.Meta(pattern=QUANTITY)] | int | float

FIELD_MANAGER = "tolerate"
RECORD_ANNOTATION = "kubectl-tolerate/undo"
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"


class Struct(msgspec.Struct, frozen=True, gc=False, omit_defaults=True, rename="camel"):
    """Decoding skips every field that is not declared, so Secrets and environment values are never held."""


class Ref(NamedTuple):
    kind: str
    namespace: str
    name: str

    def __str__(self) -> str:
        return "/".join(part for part in self if part)


class OwnerReference(Struct, frozen=True):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]


class Annotations(Struct, frozen=True):
    record: str | None = field(default=None, name=RECORD_ANNOTATION)
    mirror: str | None = field(default=None, name="kubernetes.io/config.mirror")
    revision: str = field(default="", name="deployment.kubernetes.io/revision")
    last_applied: str = field(default="", name="kubectl.kubernetes.io/last-applied-configuration")
    helm_release: str = field(default="", name="meta.helm.sh/release-name")
    helm_namespace: str = field(default="", name="meta.helm.sh/release-namespace")
    argo_tracking: str = field(default="", name="argocd.argoproj.io/tracking-id")
    compute_type: str = field(default="", name="eks.amazonaws.com/compute-type")
    do_not_disrupt: str = field(default="", name=DO_NOT_DISRUPT)
    safe_to_evict: str = field(default="", name=SAFE_TO_EVICT)
    index_failures: str = field(default="", name="batch.kubernetes.io/job-index-failure-count")
    is_default_class: str = field(default="", name="storageclass.kubernetes.io/is-default-class")


class _PodSpecFields(Struct, frozen=True):
    tolerations: Struct | None = field(default=None, name="f:tolerations")
    affinity: Struct | None = field(default=None, name="f:affinity")


class _TemplateFields(Struct, frozen=True):
    spec: _PodSpecFields = field(default=_PodSpecFields(), name="f:spec")


class _JobSpecFields(Struct, frozen=True):
    template: _TemplateFields = field(default=_TemplateFields(), name="f:template")


class _JobTemplateFields(Struct, frozen=True):
    spec: _JobSpecFields = field(default=_JobSpecFields(), name="f:spec")


class _SpecFields(_JobSpecFields, frozen=True):
    job_template: _JobTemplateFields | None = field(default=None, name="f:jobTemplate")


class FieldSet(Struct, frozen=True):
    """The branches of a managed field set that lead to what `tolerate` changes. A tenant can nest it to any depth."""

    spec: _SpecFields = field(default=_SpecFields(), name="f:spec")

    def holds(self, name: str) -> bool:
        spec = self.spec.job_template.spec if self.spec.job_template else self.spec
        return getattr(spec.template.spec, name) is not None


class ManagedFields(Struct, frozen=True):
    manager: str = ""
    operation: str = ""
    fields_v1: FieldSet = FieldSet()


class TemplateMetadata(Struct, frozen=True):
    """It has no times: in a template the API server stores any, even those that no calendar has."""

    name: str = ""
    namespace: str = ""
    uid: str = ""
    labels: Labels = {}
    annotations: Annotations | None = None
    owner_references: tuple[OwnerReference, ...] = ()

    @property
    def known_annotations(self) -> Annotations:
        return self.annotations or _NO_ANNOTATIONS

    @property
    def controller(self) -> OwnerReference | None:
        for owner in self.owner_references:
            if owner.controller:
                return owner
        return None


class Metadata(TemplateMetadata, frozen=True):
    creation_timestamp: Time | None = None
    deletion_timestamp: Time | None = None
    deletion_grace_period_seconds: int | None = None
    finalizers: tuple[str, ...] = ()


class ManagedMetadata(Metadata, frozen=True):
    """For the objects that get patched. Pods are too many to carry it."""

    generation: int = 0
    managed_fields: tuple[ManagedFields, ...] = ()


_NO_ANNOTATIONS = Annotations()


class Condition(Struct, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: Time | None = None
    last_heartbeat_time: Time | None = None


def condition(conditions: tuple[Condition, ...], kind: str) -> Condition:
    """The condition of that type, or a blank one."""
    for found in conditions:
        if found.type == kind:
            return found
    return Condition()


class Object(Struct, frozen=True):
    """Each subclass is named after its kind, and says where the API serves it."""

    API: ClassVar[str] = "v1"
    PLURAL: ClassVar[str]
    NAMESPACED: ClassVar[bool] = True
    # Not every cluster serves it, and then there are none.
    OPTIONAL: ClassVar[bool] = False

    metadata: Metadata = field(default_factory=Metadata)

    @property
    def kind(self) -> str:
        return type(self).__name__

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def namespace(self) -> str:
        return self.metadata.namespace or ("default" if self.NAMESPACED else "")

    @property
    def labels(self) -> Labels:
        return self.metadata.labels

    @property
    def ref(self) -> Ref:
        return Ref(self.kind, self.namespace, self.metadata.name)

    @property
    def url(self) -> str:
        return f"{self.path(self.namespace)}/{self.name}"

    @classmethod
    def group(cls) -> str:
        return cls.API.rpartition("/")[0]

    @classmethod
    def path(cls, namespace: str = "") -> str:
        scope = f"/namespaces/{namespace}" if namespace else ""
        return f"/{'apis' if cls.group() else 'api'}/{cls.API}{scope}/{cls.PLURAL}"


def plain(value: object) -> Any:
    """Dicts and lists only, with Kubernetes' field names."""
    return msgspec.json.decode(msgspec.json.encode(value))
