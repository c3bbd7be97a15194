"""Karpenter's NodePools."""

from msgspec import field

from tolerate.kube.base import Object, Quantity, Struct, TemplateMetadata
from tolerate.kube.selectors import Selector
from tolerate.kube.taints import Taint
from tolerate.platforms.eks import COMPUTE_TYPE
from tolerate.platforms.pools import NODE_POOL, Pool
from tolerate.scheduler.resources import thousandths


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


def pool_of(source: NodePool) -> Pool:
    template = source.spec.template
    auto_mode = template.spec.node_class_ref.group == "eks.amazonaws.com"
    own = {NODE_POOL: source.name, "karpenter.sh/registered": "true", "karpenter.sh/initialized": "true"}
    return Pool(
        source.name,
        template.metadata.labels | own | ({COMPUTE_TYPE: "auto"} if auto_mode else {}),
        template.spec.requirements,
        template.spec.taints,
        template.spec.startup_taints,
        limits=source.spec.limits,
        is_node_pool=True,
        auto_mode=auto_mode,
        switched_off=any(thousandths(source.spec.limits.get(name, 1)) == 0 for name in ("cpu", "memory", "nodes")),
    )
