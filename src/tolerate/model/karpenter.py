"""Karpenter's NodePools."""

from msgspec import field

from tolerate.model.base import Object, Quantity, Struct, TemplateMetadata
from tolerate.model.selectors import Selector
from tolerate.model.taints import Taint


class NodeClassReference(Struct, frozen=True):
    group: str = ""


class NodeClaimSpec(Struct, frozen=True):
    node_class_ref: NodeClassReference = NodeClassReference()
    requirements: Selector = ()
    taints: tuple[Taint, ...] = ()
    startup_taints: tuple[Taint, ...] = ()


class NodeClaimTemplate(Struct, frozen=True):
    metadata: TemplateMetadata = field(default_factory=TemplateMetadata)
    spec: NodeClaimSpec = NodeClaimSpec()


class NodePoolSpec(Struct, frozen=True):
    template: NodeClaimTemplate = field(default_factory=NodeClaimTemplate)
    limits: dict[str, Quantity] = {}


class NodePool(Object, frozen=True):
    API, PLURAL, NAMESPACED, OPTIONAL = "karpenter.sh/v1", "nodepools", False, True

    spec: NodePoolSpec = field(default_factory=NodePoolSpec)
