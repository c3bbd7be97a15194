"""Kubernetes' own kinds that a snapshot can hold."""

from tolerate.kube.admission import (
    LimitRange,
    PriorityClass,
    ResourceQuota,
    ValidatingAdmissionPolicy,
    ValidatingAdmissionPolicyBinding,
)
from tolerate.kube.base import Object
from tolerate.kube.controllers import CONTROLLERS, ControllerRevision, PodDisruptionBudget
from tolerate.kube.events import Event
from tolerate.kube.nodes import Namespace, Node, RuntimeClass
from tolerate.kube.pods import Pod
from tolerate.kube.rbac import ClusterRoleBinding
from tolerate.kube.services import (
    APIService,
    EndpointSlice,
    MutatingWebhookConfiguration,
    Service,
    ValidatingWebhookConfiguration,
)
from tolerate.kube.storage import CSINode, PersistentVolume, PersistentVolumeClaim, StorageClass

Kinds = tuple[type[Object], ...]

WORKLOAD_KINDS: Kinds = (Pod, *CONTROLLERS)
ROLE_KINDS: Kinds = (Service, MutatingWebhookConfiguration, ValidatingWebhookConfiguration, APIService)
PLACEMENT_KINDS: Kinds = (Node, Namespace, RuntimeClass, PersistentVolumeClaim, PersistentVolume, CSINode)
# What it takes to say what a change to the nodes does to each workload.
IMPACT_KINDS: Kinds = (*WORKLOAD_KINDS, *PLACEMENT_KINDS, *ROLE_KINDS)
# `fix` does not wait for these: it asks the API server itself, by a dry run.
POLICY_KINDS: Kinds = (ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding)
# What decides whether a replacement is admitted, and as what. Only a change that replaces pods misses these.
ADMISSION_KINDS: Kinds = (PriorityClass, ResourceQuota, LimitRange, StorageClass)
# What it takes to say which workloads get a toleration.
FIX_KINDS: Kinds = (*IMPACT_KINDS, ClusterRoleBinding)

BUILT_IN_KINDS: Kinds = (
    *FIX_KINDS,
    *ADMISSION_KINDS,
    *POLICY_KINDS,
    Event,
    ControllerRevision,
    EndpointSlice,
    PodDisruptionBudget,
)
