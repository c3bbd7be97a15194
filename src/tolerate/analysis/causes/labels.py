"""A pod whose node selector or affinity matches no node."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from functools import lru_cache

from tolerate.analysis.causes.case import Case, Lead, Steps
from tolerate.analysis.causes.duties import called
from tolerate.analysis.causes.gaps import barriers
from tolerate.analysis.causes.lives import Life
from tolerate.analysis.causes.obstacles import SELECTING, Group
from tolerate.model.diagnoses import Diagnosis
from tolerate.model.findings import Remedy
from tolerate.model.selectors import Requirement
from tolerate.model.wording import some
from tolerate.rules.nodeindex import NodeSet, union

# Labels that an agent on the node publishes, so that they are absent where it is.
_DISCOVERED = ("feature.node.kubernetes.io/", "nvidia.com/")


def unmatched(case: Case, life: Life, group: Group) -> Steps:
    spec = life.pod.spec
    unmet = [wish for wish in spec.wishes if not case.index.meeting(wish) & group.nodes]
    yield from label_agents(case, unmet, case.index.all & ~case.index.closed_to(spec.tolerations))
    text = "Correct or remove what it asks for, or give nodes that label. A toleration would not help."
    if group.taints:
        text = f"Correct what it asks for, or label nodes. Those nearest to it also have {some(group.taints)}."
    yield Diagnosis(
        code="pending-on-selector",
        severity="error",
        subject=life.subject,
        message=f"Pending: no node is what it asks for, tainted or not ({some(group.having(*SELECTING))}).",
        evidence=tuple(_what_nodes_have(case, key) for key in dict.fromkeys(wish.key for wish in unmet[:3])),
        remedy=Remedy("change-selector", life.owner, text),
    )


def label_agents(case: Case, unmet: Iterable[Requirement], among: NodeSet) -> Iterator[Lead]:
    if any(wish.key.startswith(_DISCOVERED) and not case.index.meeting(wish) & among for wish in unmet):
        for agent in called(case.daemon_sets, r"feature-discovery|\bnfd\b"):
            if closed := union(barriers(case, agent, among).values()):
                yield Lead(agent.ref, case.first(closed).name)
                return


@lru_cache(maxsize=1024)
def _what_nodes_have(case: Case, key: str) -> str:
    if values := case.index.domains(key):
        return f"nodes have {key} with {some([value or 'an empty value' for value in sorted(values)], 5)}"
    if any(taint.key == key for taint in case.index.taints):
        return f"no node has the label {key}; it is a taint's key, and a taint is not a label"
    renamed = [other for other in _keys(case) if key.endswith("/master") and other.endswith("/control-plane")]
    close = renamed or get_close_matches(key, _keys(case), 1, 0.85)
    return f"no node has the label {key}" + (f"; the nearest is {close[0]}" if close else "")


@lru_cache(maxsize=1)
def _keys(case: Case) -> set[str]:
    return {key for node in case.index.nodes for key in node.labels}
