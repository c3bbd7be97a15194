"""A pod whose node selector or affinity matches no node."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from functools import lru_cache

from tolerate.checks.obstacles import SELECTING, Group
from tolerate.cluster.pod_history import PodHistory
from tolerate.kube.selectors import Requirement
from tolerate.kube.wording import some
from tolerate.platforms.catalogue import Provides
from tolerate.results.diagnoses import Diagnosis, Steps, UpstreamCause
from tolerate.results.findings import Remedy
from tolerate.scheduler.nodeindex import NodeSet, union
from tolerate.simulate.simulation import Simulation

# Labels that an agent on the node publishes, so that they are absent where it is.
_DISCOVERED = ("feature.node.kubernetes.io/", "nvidia.com/")


def unmatched(state: Simulation, history: PodHistory, group: Group) -> Steps:
    spec = history.pod.spec
    unmet = [
        requirement for requirement in spec.node_requirements if not state.index.meeting(requirement) & group.nodes
    ]
    yield from label_agents(state, unmet, state.index.all & ~state.index.closed_to(spec.tolerations))
    text = "Correct or remove what it asks for, or give nodes that label. A toleration would not help."
    if group.taints:
        text = f"Correct what it asks for, or label nodes. Those nearest to it also have {some(group.taints)}."
    yield Diagnosis(
        code="pending-on-selector",
        severity="error",
        subject=history.subject,
        message=f"Pending: no node is what it asks for, tainted or not ({some(group.having(*SELECTING))}).",
        evidence=tuple(
            _what_nodes_have(state, key) for key in dict.fromkeys(requirement.key for requirement in unmet[:3])
        ),
        remedy=Remedy("change-selector", history.owner, text),
    )


def label_agents(state: Simulation, unmet: Iterable[Requirement], among: NodeSet) -> Iterator[UpstreamCause]:
    if any(
        requirement.key.startswith(_DISCOVERED) and not state.index.meeting(requirement) & among
        for requirement in unmet
    ):
        for agent in (each for each in state.agents.providing(Provides.NODE_LABELS) if each.is_daemon_set):
            if closed := union(state.barriers(agent, among).values()):
                yield UpstreamCause(agent.ref, state.first(closed).name)
                return


@lru_cache(maxsize=1024)
def _what_nodes_have(state: Simulation, key: str) -> str:
    if values := state.index.domains(key):
        return f"nodes have {key} with {some([value or 'an empty value' for value in sorted(values)], 5)}"
    if any(taint.key == key for taint in state.index.taints):
        return f"no node has the label {key}; it is a taint's key, and a taint is not a label"
    renamed = [other for other in _keys(state) if key.endswith("/master") and other.endswith("/control-plane")]
    close = renamed or get_close_matches(key, _keys(state), 1, 0.85)
    return f"no node has the label {key}" + (f"; the nearest is {close[0]}" if close else "")


@lru_cache(maxsize=1)
def _keys(state: Simulation) -> set[str]:
    return {key for node in state.index.nodes for key in node.labels}
