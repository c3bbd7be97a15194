"""A Karpenter NodePool as the set of nodes that it could launch."""

from tolerate.model.karpenter import NodePool
from tolerate.model.labels import COMPUTE_TYPE, NODE_POOL
from tolerate.model.pools import Pool
from tolerate.rules.resources import thousandths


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
        is_node_pool=True,
        auto_mode=auto_mode,
        switched_off=any(thousandths(source.spec.limits.get(name, 1)) == 0 for name in ("cpu", "memory", "nodes")),
    )
