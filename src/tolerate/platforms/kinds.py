"""Every kind that a snapshot can hold: Kubernetes' own, and the platforms'."""

from tolerate.kube.kinds import BUILT_IN_KINDS, Kinds
from tolerate.platforms.karpenter import NodePool
from tolerate.platforms.node_classes import EC2NodeClass, NodeClass

POOL_KINDS: Kinds = (NodePool,)
NODE_CLASS_KINDS: Kinds = (EC2NodeClass, NodeClass)
PLATFORM_KINDS: Kinds = (*POOL_KINDS, *NODE_CLASS_KINDS)
ALL_KINDS: Kinds = (*BUILT_IN_KINDS, *PLATFORM_KINDS)
KINDS = {kind.__name__: kind for kind in ALL_KINDS}
