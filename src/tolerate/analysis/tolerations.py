"""The toleration that `tolerate` adds for a taint, and the taints that it will not add one for."""

import re
from collections.abc import Iterable

from tolerate.model.record import Added
from tolerate.model.taints import LOCK, Taint, Toleration, Tolerations
from tolerate.rules.matching import tolerates_for_ever

_LIFECYCLE = re.compile(
    r"node\.kubernetes\.io/(not-ready|unreachable|(memory|disk|pid)-pressure|network-unavailable"
    r"|unschedulable|out-of-service)"
    r"|node\.cloudprovider\.kubernetes\.io/(uninitialized|shutdown)"
    r"|karpenter\.sh/(disrupted|disruption|unregistered)"
    r"|ToBeDeletedByClusterAutoscaler|DeletionCandidateOfClusterAutoscaler"
    r"|aws-node-termination-handler/.+"
)
_START_UP = re.compile(r".+/agent-not-ready|cni\.istio\.io/not-ready")


def is_start_up(taint: Taint) -> bool:
    """A new node carries it until an agent on that node is ready and removes it."""
    return bool(_START_UP.fullmatch(taint.key))


def is_transient(taint: Taint) -> bool:
    """It says that a node is not fit for pods just now, so only that node's own agents should tolerate it."""
    return bool(_LIFECYCLE.fullmatch(taint.key)) or is_start_up(taint)


def toleration_for(taint: Taint) -> Toleration:
    if taint == LOCK or not taint.value:
        return Toleration(taint.key, "Exists", effect=taint.effect)
    return Toleration(taint.key, "Equal", taint.value, taint.effect)


def lacking(tolerations: Tolerations, taints: Iterable[Taint]) -> Tolerations:
    """What must go first in the list for all these taints to be tolerated for ever."""
    missing = (taint for taint in taints if not tolerates_for_ever(tolerations, taint))
    return tuple(dict.fromkeys(map(toleration_for, missing)))


def tolerating(tolerations: Tolerations, taints: Iterable[Taint]) -> Tolerations:
    return lacking(tolerations, taints) + tolerations


def without(tolerations: Tolerations, ours: Iterable[Added]) -> Tolerations:
    """The list less what was added to it. Equal entries that it had before stay."""
    rest = list(tolerations)
    for added in ours:
        if rest.count(added.toleration) > added.had:
            rest.remove(added.toleration)
    return tuple(rest)
