"""Runs the causes on a pod, a workload or a node, and follows each upstream cause to its root."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from tolerate.checks.daemonsets import abandoned, daemonset_coverage, not_selected
from tolerate.checks.obstacles import label_agents
from tolerate.checks.registry import About, explain
from tolerate.cluster.pod_history import PodHistory
from tolerate.kube.nodes import ARCH, Node
from tolerate.kube.pods import Pod
from tolerate.kube.wording import count, some
from tolerate.kube.workloads import Workload
from tolerate.results.findings import Diagnosis, Step, Steps, UpstreamCause
from tolerate.scheduler.admission import daemon_spec
from tolerate.simulate.simulation import Simulation

# Of a workload's pods that differ, this many are explained.
_MOST_PODS = 8


class Diagnoser:
    def __init__(self, state: Simulation) -> None:
        self.state = state
        # Each is followed once, which also ends the cycle of a deadlock.
        self._followed: set[UpstreamCause] = set()

    def resolve(self, steps: Iterable[Step]) -> Iterator[Diagnosis]:
        for step in steps:
            if isinstance(step, Diagnosis):
                yield step
            elif step not in self._followed:
                self._followed.add(step)
                yield from self.resolve(self._follow(step))

    def pod(self, history: PodHistory) -> Steps:
        pod = history.pod
        if history.gone or not pod.active:
            ended = (
                []
                if pod.status.phase == "Succeeded" and not history.was_removed
                else explain(About.ENDED, self.state, history)
            )
            yield from ended or (explain(About.FAILING, self.state, history) if pod.status.phase == "Failed" else ())
        elif not pod.spec.node_name:
            yield from explain(About.UNBOUND, self.state, history)
        else:
            if self.state.needs(Node) and history.node is None:
                self.state.note_unseen(f"nodes: {history.node_name} is not among those read; see `kubectl get nodes`")
            yield from explain(About.MISPLACED, self.state, history)
            if not (history.node and self.state.taints.is_dead(history.node)):
                yield from explain(About.FAILING, self.state, history)

    def workload(self, workload: Workload, *, asked: bool = True, past: bool = True) -> Steps:
        """`asked` is false where nobody has named it. `past` includes its pods that have ended."""
        state = self.state
        pods = workload.all_pods if past else workload.pods
        steps = explain(About.WORKLOAD, state, workload)
        if asked:
            steps += self.pods(pods)
        else:
            # What a ready pod may lack is reported for the workload that should provide it.
            steps += self.pods(pod for pod in pods if not pod.ready)
            steps += self.placement(pod for pod in pods if pod.ready)
        steps += self.removed(self.state.histories.removed.get(workload.ref, []) if past else [])
        if workload.is_daemon_set and state.needs(Node):
            yield from daemonset_coverage(state, workload, asked=asked, explained=bool(steps))
            spec = daemon_spec(workload)
            if asked and not state.index.selected(spec) and not abandoned(state, workload):
                yield from label_agents(state, spec.node_requirements, state.index.all)
                yield from not_selected(state, workload, state.index.all, "warning")
        yield from steps

    def pods(self, pods: Iterable[Pod]) -> Steps:
        """One of each kind stands for the pods that are in the same state."""
        for alike in self.alike(pods):
            history = self.state.histories.of(alike[0])
            steps = [step for step in self.pod(history) if isinstance(step, UpstreamCause) or step.severity != "info"]
            yield from _with_others(steps, history, [pod.name for pod in alike[1:]])

    def placement(self, pods: Iterable[Pod]) -> Steps:
        """Only whether they can stay where they are, and should."""
        exposed = (pod for pod in pods if (node := self.state.node(pod.spec.node_name)) and node.scheduling_taints)
        for alike in self.alike(exposed):
            history = self.state.histories.of(alike[0])
            yield from _with_others(
                explain(About.MISPLACED, self.state, history), history, [pod.name for pod in alike[1:]]
            )

    def removed(self, histories: list[PodHistory]) -> Steps:
        """The latest of the pods that are gone stands for the rest."""
        if histories:
            others = [history.pod.name for history in histories[1:]]
            yield from _with_others(self.pod(histories[0]), histories[0], others, "removed before it")

    def unfit_nodes(self, nodes: Iterable[Node]) -> Iterator[Diagnosis]:
        """One node stands for those with the same taints and conditions."""
        alike: dict[object, list[Node]] = defaultdict(list)
        for node in nodes:
            states = tuple((each.type, each.status, each.reason) for each in node.status.conditions)
            alike[node.scheduling_taints, states].append(node)
        for first, *others in alike.values():
            note = f"{count(len(others), 'other node')} in the same state: {some([node.name for node in others])}"
            for finding in self.resolve([UpstreamCause(first.ref)]):
                shared = others and finding.subject == str(first.ref)
                yield replace(finding, evidence=(*finding.evidence, note)) if shared else finding

    def alike(self, pods: Iterable[Pod]) -> list[list[Pod]]:
        found: dict[object, list[Pod]] = {}
        for pod in pods:
            found.setdefault(self._state(pod), []).append(pod)
        # What is broken now comes before what has ended, and that before what runs.
        return sorted(found.values(), key=lambda group: (group[0].ready, not group[0].active))[:_MOST_PODS]

    def _state(self, pod: Pod) -> object:
        node, status = self.state.node(pod.spec.node_name), pod.status
        where = node and (node.spec, node.ready, node.labels.get(ARCH))
        if pod.ready:
            return where, pod.spec.tolerations
        waiting = tuple(each.state.waiting and each.state.waiting.reason for each in status.container_statuses)
        claims = () if node else tuple(pod.spec.claims)
        return (
            where,
            pod.spec.tolerations,
            pod.metadata.controller,
            pod.active,
            status.phase,
            status.reason,
            waiting,
            claims,
        )

    def _follow(self, upstream: UpstreamCause) -> Steps:
        state = self.state
        if upstream.ref.kind == "Node":
            if node := state.node(upstream.ref.name):
                yield from explain(About.NODE, state, node)
            return
        workload = state.snapshot.workloads[upstream.ref]
        if not upstream.node:
            yield from self.workload(workload, past=not workload.pods)
            return
        here = state.index.named([upstream.node])
        found = state.barriers(workload, here)
        if found and not state.lingering(workload, found):
            yield from daemonset_coverage(state, workload, here)
        elif pod := state.pod_on(workload, upstream.node):
            yield from self.pod(self.state.histories.of(pod))
        else:
            yield from list(not_selected(state, workload, here, "error")) or explain(About.WORKLOAD, state, workload)


def _with_others(
    steps: Iterable[Step], history: PodHistory, others: list[str], how: str = "in the same state"
) -> Steps:
    for step in steps:
        if others and isinstance(step, Diagnosis) and step.subject == history.subject:
            step = replace(step, evidence=(*step.evidence, f"{count(len(others), 'other pod')} {how}: {some(others)}"))
        yield step
