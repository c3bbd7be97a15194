"""The kinds that are read and saved: those of the model, and any other that a check declares."""

from tolerate.checks.registry import On, kinds_read
from tolerate.kube.kinds import Kinds
from tolerate.kube.nodes import Node
from tolerate.platforms import kinds

ALL_KINDS: Kinds = tuple(dict.fromkeys((*kinds.ALL_KINDS, *kinds_read(On.ALWAYS))))
KINDS = {kind.__name__: kind for kind in ALL_KINDS}
# kubectl lists nothing if the cluster does not serve one of the kinds.
_DUMPED = (
    kind.PLURAL for kind in sorted(ALL_KINDS, key=lambda kind: kind is not Node) if kind not in kinds.PLATFORM_KINDS
)
DUMP_COMMAND = f"kubectl get {','.join(_DUMPED)} -A -o json"
