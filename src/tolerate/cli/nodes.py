"""The options that say which nodes change, and how."""

from collections.abc import Sequence
from dataclasses import dataclass

import click

from tolerate.cli.options import group, node_option, selector_option
from tolerate.kube.errors import InputError
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.taints import PREFER_NO_SCHEDULE, Taint
from tolerate.platforms.pools import Pool
from tolerate.simulate.change import NodeChange, PoolChange, change_for


@dataclass(frozen=True)
class Nodes:
    selector: str | None
    names: tuple[str, ...]
    change: PoolChange

    @property
    def pools_change(self) -> bool:
        return bool(self.change.remove or self.change.pools)

    @property
    def pool_taints(self) -> tuple[Taint, ...]:
        taints = (taint for pool in self.change.pools for taint in pool.taints)
        return tuple(dict.fromkeys(taint for taint in taints if taint.effect != PREFER_NO_SCHEDULE))

    def require_taints(self, taints: Sequence[Taint]) -> None:
        if (self.selector is not None or self.names) and not taints:
            raise InputError("-l and --node say which nodes a taint reaches, so they need a TAINT.")

    def scenario(self, snapshot: Snapshot, taints: Sequence[Taint]) -> NodeChange:
        return change_for(snapshot, taints, self.selector, self.names, self.change)


def _nodes(selector: str | None, nodes: tuple[str, ...], remove: tuple[str, ...], add: tuple[str, ...]) -> Nodes:
    if (*add, *click.get_current_context().params.get("files", ())).count("-") > 1:
        raise InputError("Standard input can be read only once: give - a single time.")
    pools: tuple[Pool, ...] = ()
    if add:
        from tolerate.sources.pools import read_pools

        pools = read_pools(add)
    return Nodes(selector, nodes, PoolChange(remove, pools, add))


nodes_options = group(
    "nodes",
    _nodes,
    selector=selector_option,
    nodes=node_option,
    remove=click.option("--remove", multiple=True, metavar="SELECTOR", help="The nodes with these labels go away."),
    add=click.option(
        "--add",
        multiple=True,
        type=click.Path(allow_dash=True, readable=False),
        metavar="FILE",
        help="This pool comes in: a Karpenter NodePool, describe-nodegroup output or an eksctl ClusterConfig.",
    ),
)
