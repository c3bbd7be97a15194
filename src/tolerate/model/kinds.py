"""Every kind that a snapshot can hold."""

from tolerate.model.base import Object
from tolerate.model.budgets import PodDisruptionBudget
from tolerate.model.controllers import CONTROLLERS, ControllerRevision
from tolerate.model.events import Event
from tolerate.model.karpenter import NodePool
from tolerate.model.nodes import Namespace, Node, RuntimeClass
from tolerate.model.pods import Pod
from tolerate.model.rbac import ClusterRoleBinding
from tolerate.model.services import (
    APIService,
    EndpointSlice,
    MutatingWebhookConfiguration,
    Service,
    ValidatingWebhookConfiguration,
)
from tolerate.model.storage import CSINode, PersistentVolume, PersistentVolumeClaim

Kinds = tuple[type[Object], ...]

WORKLOAD_KINDS: Kinds = (Pod, *CONTROLLERS)
ROLE_KINDS: Kinds = (Service, MutatingWebhookConfiguration, ValidatingWebhookConfiguration, APIService)
PLACEMENT_KINDS: Kinds = (Node, Namespace, RuntimeClass, PersistentVolumeClaim, PersistentVolume, CSINode)
# What it takes to say what a change to the nodes does to each workload.
IMPACT_KINDS: Kinds = (*WORKLOAD_KINDS, *PLACEMENT_KINDS, *ROLE_KINDS)
# What it takes to say which workloads get a toleration.
FIX_KINDS: Kinds = (*IMPACT_KINDS, ClusterRoleBinding)

ALL_KINDS: Kinds = (*FIX_KINDS, Event, ControllerRevision, EndpointSlice, PodDisruptionBudget, NodePool)
KINDS = {kind.__name__: kind for kind in ALL_KINDS}
