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


def grouping_for(change: NodeChange) -> Grouping:
    if change.losses:
        return Grouping.ZONE if loses_each_zone(change) else Grouping.POOL
    return Grouping.POOL if change.selector_keys.isdisjoint(ZONE_LABELS) else Grouping.ZONE


def columns_of(nodes: Sequence[Node], grouping: Grouping) -> dict[str, str]:
    """Each node's column. Past a screenful, the smallest pools share one."""
    named = {node.name: grouping.name_for(location_of(node)) for node in nodes}
    sizes = Counter(named.values())
    if grouping is Grouping.ZONE or len(sizes) <= _MOST_COLUMNS:
        return named
    kept = dict(sizes.most_common(_MOST_COLUMNS - 1))
    rest = count(len(sizes) - len(kept), "smaller pool")
    return {name: pool if pool in kept else rest for name, pool in named.items()}
