"""Puts the causes to a pod, a workload or a node, and follows each lead to its root."""

from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import replace

from tolerate.analysis.causes import disruptions
from tolerate.analysis.causes.architecture import wrong_platform
from tolerate.analysis.causes.blanket import held, on_dead_node, too_early
from tolerate.analysis.causes.case import Case, Lead, Steps
from tolerate.analysis.causes.containers import not_ready
from tolerate.analysis.causes.deadlocks import waits_for_dns
from tolerate.analysis.causes.dependencies import unserved
from tolerate.analysis.causes.evicted import evicted
from tolerate.analysis.causes.fargate import fargate
from tolerate.analysis.causes.gaps import barriers, gaps, lingering
from tolerate.analysis.causes.labels import label_agents
from tolerate.analysis.causes.lives import Life, Lives
from tolerate.analysis.causes.node_health import is_dead, node_health
from tolerate.analysis.causes.pending import not_for_the_scheduler, pending
from tolerate.analysis.causes.shortfall import shortfall
from tolerate.analysis.causes.timers import timer_running
from tolerate.analysis.causes.unselected import abandoned, not_selected
from tolerate.analysis.causes.volumes import attached_elsewhere, unbound_claim
from tolerate.analysis.causes.webhooks import calls_dead_webhook
from tolerate.model.diagnoses import Diagnosis
from tolerate.model.labels import ARCH
from tolerate.model.nodes import Node
from tolerate.model.pods import Pod
from tolerate.model.wording import count, some
from tolerate.model.workloads import Workload
from tolerate.rules.admission import daemon_spec

Cause = Callable[[Case, Life], Steps]

# In each list, the first cause that has anything to say is the answer.
ENDED: tuple[Cause, ...] = (
    disruptions.kubelet_eviction,
    disruptions.kubelet_refusal,
    disruptions.preemption,
    disruptions.drain,
    disruptions.node_lost,
    evicted,
    disruptions.deletion,
)
UNBOUND: tuple[Cause, ...] = (fargate, not_for_the_scheduler, unbound_claim, pending)
MISPLACED: tuple[Cause, ...] = (held, timer_running, on_dead_node, too_early)
FAILING: tuple[Cause, ...] = (
    wrong_platform,
    waits_for_dns,
    calls_dead_webhook,
    attached_elsewhere,
    unserved,
    not_ready,
)

# Of a workload's pods that differ, this many are explained.
_MOST_PODS = 8


class Inquiry:
    def __init__(self, case: Case) -> None:
        self.case, self.lives = case, Lives(case)
        # Each lead is followed once, which also ends the circle of a deadlock.
        self._followed: set[Lead] = set()

    def resolve(self, steps: Iterable[Diagnosis | Lead]) -> Iterator[Diagnosis]:
        for step in steps:
            if isinstance(step, Diagnosis):
                yield step
            elif step not in self._followed:
                self._followed.add(step)
                yield from self.resolve(self._follow(step))

    def pod(self, life: Life) -> Steps:
        pod = life.pod
        if life.gone or not pod.active:
            ended = [] if pod.status.phase == "Succeeded" and not life.was_removed else self._first(ENDED, life)
            yield from ended or (self._first(FAILING, life) if pod.status.phase == "Failed" else ())
        elif not pod.spec.node_name:
            yield from self._first(UNBOUND, life)
        else:
            if self.case.needs(Node) and life.node is None:
                self.case.doubt(f"nodes: {life.node_name} is not among those read; see `kubectl get nodes`")
            yield from self._first(MISPLACED, life)
            if not (life.node and is_dead(self.case, life.node)):
                yield from self._first(FAILING, life)

    def workload(self, workload: Workload, *, asked: bool = True, past: bool = True) -> Steps:
        """`asked` is false where nobody has named it. `past` includes its pods that have ended."""
        case = self.case
        pods = workload.all_pods if past else workload.pods
        steps = list(shortfall(case, workload))
        if asked:
            steps += self.pods(pods)
        else:
            # What a ready pod may lack is reported for the workload that should provide it.
            steps += self.pods(pod for pod in pods if not pod.ready)
            steps += self.placement(pod for pod in pods if pod.ready)
        steps += self.removed(self.lives.removed.get(workload.ref, []) if past else [])
        if workload.is_daemon_set and case.needs(Node):
            yield from gaps(case, workload, asked=asked, explained=bool(steps))
            spec = daemon_spec(workload)
            if asked and not case.index.selected(spec) and not abandoned(case, workload):
                yield from label_agents(case, spec.wishes, case.index.all)
                yield from not_selected(case, workload, case.index.all, "warning")
        yield from steps

    def pods(self, pods: Iterable[Pod]) -> Steps:
        """One of each kind stands for the pods that are in the same state."""
        for alike in self.alike(pods):
            life = self.lives.of(alike[0])
            steps = [step for step in self.pod(life) if isinstance(step, Lead) or step.severity != "info"]
            yield from _noting(steps, life, [pod.name for pod in alike[1:]])

    def placement(self, pods: Iterable[Pod]) -> Steps:
        """Only whether they can stay where they are, and should."""
        exposed = (pod for pod in pods if (node := self.case.node(pod.spec.node_name)) and node.scheduling_taints)
        for alike in self.alike(exposed):
            life = self.lives.of(alike[0])
            yield from _noting(self._first(MISPLACED, life), life, [pod.name for pod in alike[1:]])

    def removed(self, lives: list[Life]) -> Steps:
        """The latest of the pods that are gone stands for the rest."""
        if lives:
            others = [life.pod.name for life in lives[1:]]
            yield from _noting(self.pod(lives[0]), lives[0], others, "removed before it")

    def alike(self, pods: Iterable[Pod]) -> list[list[Pod]]:
        found: dict[object, list[Pod]] = {}
        for pod in pods:
            found.setdefault(self._state(pod), []).append(pod)
        # What is broken now comes before what has ended, and that before what runs.
        return sorted(found.values(), key=lambda group: (group[0].ready, not group[0].active))[:_MOST_PODS]

    def _state(self, pod: Pod) -> object:
        node, status = self.case.node(pod.spec.node_name), pod.status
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

    def _first(self, causes: Iterable[Cause], life: Life) -> list[Diagnosis | Lead]:
        for cause in causes:
            if steps := list(cause(self.case, life)):
                return steps
        return []

    def _follow(self, lead: Lead) -> Steps:
        case = self.case
        if lead.ref.kind == "Node":
            if node := case.node(lead.ref.name):
                yield from node_health(case, node)
            return
        workload = case.snapshot.workloads[lead.ref]
        if not lead.node:
            yield from self.workload(workload, past=not workload.pods)
            return
        here = case.index.named([lead.node])
        found = barriers(case, workload, here)
        if found and not lingering(case, workload, found):
            yield from gaps(case, workload, here)
        elif pod := case.pod_on(workload, lead.node):
            yield from self.pod(self.lives.of(pod))
        else:
            yield from list(not_selected(case, workload, here, "error")) or shortfall(case, workload)


def _noting(steps: Iterable[Diagnosis | Lead], life: Life, others: list[str], how: str = "in the same state") -> Steps:
    for step in steps:
        if others and isinstance(step, Diagnosis) and step.subject == life.subject:
            step = replace(step, evidence=(*step.evidence, f"{count(len(others), 'other pod')} {how}: {some(others)}"))
        yield step
