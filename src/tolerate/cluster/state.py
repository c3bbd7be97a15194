"""A snapshot with every judgement about it: each is made here, once, and only when it is first asked for."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from enum import Enum, auto
from functools import cached_property, wraps
from typing import Any, TypeVar, cast

from tolerate.cluster.agents import Agents
from tolerate.cluster.pod_history import PodHistories
from tolerate.cluster.roles import Roles, assign_roles
from tolerate.cluster.services import Services
from tolerate.cluster.taints import Taints
from tolerate.cluster.vouching import Vouching
from tolerate.kube.base import Object, Ref
from tolerate.kube.controllers import PodDisruptionBudget
from tolerate.kube.nodes import Node
from tolerate.kube.pods import Pod
from tolerate.kube.selectors import LabelSelector
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.taints import NO_EXECUTE, Taint
from tolerate.kube.wording import some
from tolerate.kube.workloads import Workload
from tolerate.platforms.catalogue import Component, TaintClass, components_of
from tolerate.platforms.locks import LOCKS, lockable_nodes
from tolerate.platforms.pool_nodes import pools_in
from tolerate.platforms.pools import Pool
from tolerate.results.images import Platforms
from tolerate.scheduler.admission import daemon_spec
from tolerate.scheduler.budgets import Covered, with_status
from tolerate.scheduler.matching import selects
from tolerate.scheduler.nodeindex import EVERYWHERE, NodeIndex, NodeSet, positions, union
from tolerate.scheduler.scheduler import Survey

# Looks images up in their registries.
Inspector = Callable[[set[str]], Mapping[str, Platforms]]
# The taints that keep a DaemonSet off nodes that it selects, each with those nodes.
Barriers = dict[Taint, NodeSet]
F = TypeVar("F", bound=Callable[..., Any])


class Barrier(Enum):
    """Why a taint keeps a DaemonSet off a node. Most agents are not meant for the last three kinds of node."""

    FAULT = auto()
    CONTROL_PLANE = auto()
    UNFIT = auto()
    FOREIGN = auto()


def per_state(judge: F) -> F:
    """Like `cache`, for a function of a state. The answers are kept on that state, and so are freed with it."""

    @wraps(judge)
    def remembering(state: "ClusterState", *arguments: object) -> Any:
        if (key := (judge, *arguments)) not in state.answers:
            state.answers[key] = judge(state, *arguments)
        return state.answers[key]

    return cast(F, remembering)


class ClusterState:
    """`namespace` narrows what is reported, and not what is judged."""

    def __init__(self, snapshot: Snapshot, namespace: str | None = None, inspect: Inspector | None = None) -> None:
        self._snapshot, self.namespace, self.inspect = snapshot, namespace, inspect
        self._unseen = dict.fromkeys(snapshot.unseen)
        self._lacking: set[str] = set()
        self.answers: dict[object, Any] = {}

    @cached_property
    def snapshot(self) -> Snapshot:
        return self._snapshot

    @cached_property
    def index(self) -> NodeIndex:
        return NodeIndex(self.snapshot.nodes)

    @cached_property
    def ready_nodes(self) -> NodeSet:
        return self.index.named(node.name for node in self.index.nodes if node.ready)

    @cached_property
    def scheduler(self) -> Survey:
        return Survey(self.snapshot, self.index)

    @cached_property
    def services(self) -> Services:
        return Services(self.snapshot)

    @cached_property
    def components(self) -> Mapping[Ref, list[Component]]:
        return {ref: found for ref, each in self.snapshot.workloads.items() if (found := components_of(each))}

    @cached_property
    def roles(self) -> Roles:
        return assign_roles(self.snapshot, self.services, self.components)

    @cached_property
    def vouching(self) -> Vouching:
        return Vouching(self.snapshot, self.services)

    @cached_property
    def pools(self) -> list[Pool]:
        return pools_in(self.snapshot)

    @cached_property
    def taints(self) -> Taints:
        return Taints(self.index, {taint.key for pool in self.pools for taint in pool.startup_taints})

    @cached_property
    def agents(self) -> Agents:
        return Agents(self.snapshot, self.roles, self.components, self.taints)

    @cached_property
    def lockable(self) -> dict[Taint, set[str]]:
        return {taint: lockable_nodes(self.snapshot, taint) for taint in LOCKS}

    @cached_property
    def histories(self) -> PodHistories:
        return PodHistories(self.snapshot, self.node, self.taints)

    @cached_property
    def budgets(self) -> list[Covered]:
        """Found by label, so that many budgets in one namespace do not each go through all of its pods."""
        budgets = [each for each in self.snapshot.all(PodDisruptionBudget) if each.spec.selector is not None]
        namespaces = {budget.namespace for budget in budgets}
        by_label: dict[tuple[str, ...], list[tuple[Workload, Pod]]] = defaultdict(list)
        for ref, workload in self.snapshot.workloads.items():
            for pod in workload.pods if ref.namespace in namespaces else ():
                for label in ((), *pod.labels.items()):
                    by_label[ref.namespace, *label].append((workload, pod))
        found = []
        for budget in budgets:
            selector = budget.spec.selector or LabelSelector()
            likely = min(
                (by_label[budget.namespace, *label] for label in ((), *selector.match_labels.items())), key=len
            )
            found.append(
                with_status(budget, [each for each in likely if selects(selector.requirements, each[1].labels)])
            )
        return found

    def budgets_of(self, workload: Workload) -> list[Covered]:
        return self._budgets_of.get(workload.ref, [])

    @cached_property
    def _budgets_of(self) -> dict[Ref, list[Covered]]:
        found = defaultdict(list)
        for covered in self.budgets:
            for workload in covered.workloads:
                found[workload.ref].append(covered)
        return dict(found)

    @cached_property
    def daemon_sets(self) -> list[Workload]:
        return self.by_stage(each for each in self.snapshot.workloads.values() if each.is_daemon_set)

    def by_stage(self, workloads: Iterable[Workload]) -> list[Workload]:
        """What others depend on comes first, so that a root cause precedes what follows from it."""
        return sorted(workloads, key=lambda each: role.stage if (role := self.roles.get(each.ref)) else float("inf"))

    def is_reported(self, ref: Ref) -> bool:
        """What belongs to no namespace concerns them all."""
        return self.namespace is None or ref.namespace in ("", self.namespace)

    def is_down(self, workload: Workload) -> bool:
        """It is meant to run, and nothing says that a pod of it is ready."""
        controller = workload.controller
        if controller and (controller.status.ready_replicas or controller.status.number_available):
            return False
        wanted = bool(controller.spec.replicas) if controller and workload.ref.kind != "CronJob" else False
        if workload.ref.kind == "Job" or not wanted:
            wanted = bool(workload.pods)
        return wanted and self.snapshot.saw(Pod) and not any(pod.ready for pod in workload.pods)

    def barriers(self, daemon_set: Workload, among: NodeSet = EVERYWHERE) -> Barriers:
        untolerated = self.index.untolerated(daemon_spec(daemon_set).tolerations)
        return within(dict(sorted(untolerated.items())), self.selected(daemon_set) & among)

    def selected(self, daemon_set: Workload) -> NodeSet:
        return self.index.selected(daemon_spec(daemon_set))

    def barriers_by_kind(self, daemon_set: Workload, among: NodeSet = EVERYWHERE) -> dict[Barrier, Barriers]:
        found = self.barriers(daemon_set, among)
        kinds: dict[Barrier, Barriers] = {kind: {} for kind in Barrier}
        classes = {taint: self.taints.class_of(taint) for taint in found}
        # A CPU architecture may well suit it; another system or a virtual node cannot.
        foreign = union(n for t, n in found.items() if classes[t] is TaintClass.FOREIGN and not t.key.endswith("arch"))
        for taint, nodes in found.items():
            rest = nodes & ~foreign
            kinds[Barrier.FOREIGN][taint] = nodes & foreign if classes[taint] is TaintClass.FOREIGN else 0
            if classes[taint] in (TaintClass.STARTING, TaintClass.DEAD):
                alive = (node for node in self.index.members(rest) if not self.taints.is_dead(node))
                needed = self.index.named(n.name for n in alive if self.agents.starts_nodes(daemon_set, n.taints))
                kinds[Barrier.FAULT][taint], rest = needed, rest & ~needed
            usual = Barrier.CONTROL_PLANE if classes[taint] is TaintClass.CONTROL_PLANE else Barrier.FAULT
            kinds[Barrier.UNFIT if classes[taint].is_transient else usual][taint] = rest
        return {kind: within(barriers, EVERYWHERE) for kind, barriers in kinds.items()}

    def lingering(self, daemon_set: Workload, barriers: Barriers) -> NodeSet:
        """Where its pod predates a NoSchedule taint, and so runs until it next restarts."""
        evicting = union(nodes for taint, nodes in barriers.items() if taint.effect == NO_EXECUTE)
        pods = (self.pod_on(daemon_set, name) for name in self.index.names(union(barriers.values()) & ~evicting))
        return self.index.named(pod.spec.node_name for pod in pods if pod)

    def pod_on(self, daemon_set: Workload, node: str) -> Pod | None:
        """Its pod on that node, or the one that waits to be bound to it."""
        return self._pods_by_node(daemon_set).get(node)

    @per_state
    def _pods_by_node(self, daemon_set: Workload) -> dict[str, Pod]:
        return {_home(pod): pod for pod in daemon_set.pods}

    def node(self, name: str) -> Node | None:
        position = self.index.position.get(name)
        return None if position is None else self.index.nodes[position]

    def first(self, nodes: NodeSet) -> Node:
        return self.index.nodes[next(positions(nodes))]

    def spell(self, nodes: NodeSet) -> str:
        return some(_Names(self.index, nodes))

    @property
    def unseen(self) -> tuple[str, ...]:
        if not self._lacking:
            return tuple(self._unseen)
        kinds = sorted(self._lacking, key=lambda name: (name not in (Node.PLURAL, Pod.PLURAL), name))
        # Without nodes there is no cluster for the input to be complete for.
        flag = "" if Node.PLURAL in kinds else ", or give --assume-complete if the cluster has none"
        remedy = f"add `kubectl get {','.join(kinds)} -A -o json`{flag}"
        return (f"{', '.join(kinds)}: the input has none; {remedy}", *self._unseen)

    def note_unseen(self, text: str) -> None:
        self._unseen[text] = None

    def note_judged(self, ref: Ref) -> None:
        """A check has answered for an object that the model passed over."""
        self._unseen.pop(f"{ref}: {self._snapshot.unreadable.get(ref)}", None)

    def note_harmless(self, kinds: Iterable[type[Object]]) -> None:
        """The answer is the same whether or not the cluster would list these."""
        for kind in kinds:
            self._unseen.pop(f"{kind.PLURAL}: {self._snapshot.unread.get(kind)}", None)

    def needs(self, *kinds: type[Object]) -> bool:
        """Whether these kinds were read. Those that a dump lacks are noted as unseen."""
        lacking = [kind for kind in kinds if not self._snapshot.saw(kind)]
        self._lacking |= {kind.PLURAL for kind in lacking if kind not in self._snapshot.unread}
        return not lacking


class _Names(Collection[str]):
    """Looked up only as far as they are read, since a message shows few of what may be thousands."""

    def __init__(self, index: NodeIndex, nodes: NodeSet) -> None:
        self._index, self._nodes = index, nodes

    def __len__(self) -> int:
        return self._nodes.bit_count()

    def __iter__(self) -> Iterator[str]:
        return (self._index.nodes[position].name for position in positions(self._nodes))

    def __contains__(self, name: object) -> bool:
        return bool(self._index.named([str(name)]) & self._nodes)


def _home(pod: Pod) -> str:
    """The DaemonSet controller pins each pod to its node by name."""
    pinned = (name for term in pod.spec.node_terms for field in term.match_fields for name in field.values)
    return pod.spec.node_name or next(pinned, "")


def within(barriers: Barriers, among: NodeSet) -> Barriers:
    return {taint: nodes & among for taint, nodes in barriers.items() if nodes & among}
