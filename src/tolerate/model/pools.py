"""Node pools that do not exist yet."""

from tolerate.model.base import Labels, Struct
from tolerate.model.nodes import Node
from tolerate.model.selectors import Selector
from tolerate.model.taints import Taint


class Pool(Struct, frozen=True):
    """The set of nodes that a NodePool or a node group could launch."""

    name: str
    # The labels that every one of its nodes has.
    labels: Labels = {}
    # Bounds on the labels that differ from node to node.
    requirements: Selector = ()
    taints: tuple[Taint, ...] = ()
    # An agent on the node is expected to remove these.
    start_up_taints: tuple[Taint, ...] = ()
    # A NodePool launches nodes only for pods that wait; a node group has them beforehand.
    is_node_pool: bool = False
    # EKS Auto Mode runs Karpenter outside the cluster.
    auto_mode: bool = False
    # A limit of zero, which is how a NodePool is kept from launching anything.
    switched_off: bool = False
    # Read from a file that describes a whole cluster, and so may list groups that it has already.
    from_cluster_config: bool = False

    @property
    def ref(self) -> str:
        return f"{'NodePool' if self.is_node_pool else 'NodeGroup'}/{self.name}"


class PoolNode(Node, frozen=True, kw_only=True):
    """Stands for any number of a pool's nodes in one zone and of one architecture. It never fills up."""

    pool: Pool
