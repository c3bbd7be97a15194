"""Every kind that a snapshot can hold: Kubernetes' own, and the platforms'."""

from tolerate.kube.kinds import BUILT_IN_KINDS, Kinds
from tolerate.platforms.karpenter import NodePool

POOL_KINDS: Kinds = (NodePool,)
PLATFORM_KINDS: Kinds = POOL_KINDS
ALL_KINDS: Kinds = (*BUILT_IN_KINDS, *PLATFORM_KINDS)
KINDS = {kind.__name__: kind for kind in ALL_KINDS}
