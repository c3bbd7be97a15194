"""Whether the page groups nodes by pool or by zone, and the column that each node is in."""

from collections import Counter
from collections.abc import Sequence
from enum import Enum

from tolerate.kube.nodes import Node
from tolerate.kube.wording import count
from tolerate.simulate.change import NodeChange
from tolerate.simulate.usage import ZONE_LABELS, Location, location_of

_MOST_COLUMNS = 24


class Grouping(Enum):
    POOL = "pool"
    ZONE = "zone"

    def name_for(self, location: Location) -> str:
        return (location.zone if self is Grouping.ZONE else location.pool) or f"no {self.value}"


def loses_each_zone(change: NodeChange) -> bool:
    return change.domain in ("zone", *ZONE_LABELS)


def grouping_for(change: NodeChange, nodes: Sequence[Node]) -> Grouping:
    if change.losses:
        return Grouping.ZONE if loses_each_zone(change) else Grouping.POOL
    by_label = any(each.key in ZONE_LABELS for selector in change.loss.selectors for each in selector)
    return Grouping.ZONE if by_label or _takes_whole_zones(change, nodes) else Grouping.POOL


def _takes_whole_zones(change: NodeChange, nodes: Sequence[Node]) -> bool:
    """A change keeps only the selectors of --lose, so for the other flags the chosen nodes decide."""
    chosen = change.vacated.union(*change.reach.values())
    taken = {location_of(node).zone for node in nodes if node.name in chosen}
    spared = {location_of(node).zone for node in nodes if node.name not in chosen}
    return bool(taken and spared) and None not in taken and taken.isdisjoint(spared)


def columns_of(nodes: Sequence[Node], grouping: Grouping) -> dict[str, str]:
    """Each node's column. Past a screenful, the smallest pools share one."""
    named = {node.name: grouping.name_for(location_of(node)) for node in nodes}
    sizes = Counter(named.values())
    if grouping is Grouping.ZONE or len(sizes) <= _MOST_COLUMNS:
        return named
    kept = dict(sizes.most_common(_MOST_COLUMNS - 1))
    rest = count(len(sizes) - len(kept), "smaller pool")
    return {name: pool if pool in kept else rest for name, pool in named.items()}
