"""What every cause works from: a snapshot, indexed once."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple

from tolerate.analysis.impact.scenario import Scenario
from tolerate.analysis.roles import roles_of
from tolerate.analysis.services import Services
from tolerate.analysis.sunk import compute_nodes
from tolerate.model.base import Object, Ref
from tolerate.model.diagnoses import Diagnosis
from tolerate.model.events import Event
from tolerate.model.nodes import Node
from tolerate.model.pods import Pod
from tolerate.model.snapshot import Snapshot
from tolerate.model.wording import some
from tolerate.model.workloads import Workload
from tolerate.rules.admission import replacement
from tolerate.rules.nodeindex import NodeIndex, NodeSet, positions
from tolerate.rules.survey import Survey

LONG_AGO = datetime.fromtimestamp(0, UTC)
_DELETED = re.compile(r"(?:Deleted pod:|[Dd]elete Pod) ([a-z0-9.-]+)")


class Lead(NamedTuple):
    """The cause lies with this node or workload; for a DaemonSet, with its pod on `node`."""

    ref: Ref
    node: str = ""


Steps = Iterator[Diagnosis | Lead]


class Case:
    def __init__(self, snapshot: Snapshot, scenario: Scenario | None = None) -> None:
        self.snapshot, self.scenario = snapshot, scenario or Scenario({})
        self.index = NodeIndex(self.scenario.applied_to(snapshot.nodes))
        self.roles = roles_of(snapshot)
        self.services = Services(snapshot)
        self._unseen = dict.fromkeys(snapshot.unseen)
        self._daemon_pods: dict[Workload, dict[str, Pod]] = {}

    @property
    def unseen(self) -> tuple[str, ...]:
        return tuple(self._unseen)

    def doubt(self, text: str) -> None:
        self._unseen[text] = None

    def needs(self, *kinds: type[Object]) -> bool:
        """Whether these kinds were read. Those that a dump lacks are noted as unseen."""
        lacking = [kind for kind in kinds if not self.snapshot.saw(kind)]
        for kind in lacking:
            if kind not in self.snapshot.unread:
                everywhere = " -A" if kind.NAMESPACED else ""
                self.doubt(f"{kind.PLURAL}: the input has none; add `kubectl get {kind.PLURAL}{everywhere} -o json`")
        return not lacking

    @cached_property
    def scheduler(self) -> Survey:
        return Survey(self.snapshot, self.index)

    @cached_property
    def daemon_sets(self) -> list[Workload]:
        return self.by_stage(each for each in self.snapshot.workloads.values() if each.is_daemon_set)

    def by_stage(self, workloads: Iterable[Workload]) -> list[Workload]:
        """What others depend on comes first, so that a root cause precedes what follows from it."""
        return sorted(workloads, key=lambda each: role.stage if (role := self.roles.get(each.ref)) else float("inf"))

    def could_restart(self, workload: Workload, pod: Pod) -> bool:
        """Whether this pod's replacement would find a place once it had left its own."""
        fresh = replacement(self.snapshot, workload, pod)
        with self.scheduler.trial():
            self.scheduler.remove([pod])
            return self.scheduler.fits(fresh) or self.scheduler.fits_by_preempting(fresh)

    @cached_property
    def events(self) -> Mapping[Ref, Sequence[Event]]:
        """By the object that they are about, oldest first."""
        found: dict[Ref, list[Event]] = defaultdict(list)
        for event in sorted(self.snapshot.all(Event), key=lambda event: event.time or LONG_AGO):
            for ref in named_by(event):
                found[ref].append(event)
        return dict(found)

    def node(self, name: str) -> Node | None:
        position = self.index.position.get(name)
        return None if position is None else self.index.nodes[position]

    def first(self, nodes: NodeSet) -> Node:
        return self.index.nodes[(nodes & -nodes).bit_length() - 1]

    def spell(self, nodes: NodeSet) -> str:
        return some(_Names(self.index, nodes))

    def workload_of(self, pod: Pod) -> Workload:
        return self._workload_of[id(pod)]

    def pod_on(self, daemon_set: Workload, node: str) -> Pod | None:
        """Its pod on that node, or the one that waits to be bound to it."""
        if daemon_set not in self._daemon_pods:
            self._daemon_pods[daemon_set] = {_home(pod): pod for pod in daemon_set.pods}
        return self._daemon_pods[daemon_set].get(node)

    @cached_property
    def lockable(self) -> set[str]:
        return compute_nodes(self.snapshot)

    def is_down(self, workload: Workload) -> bool:
        """It is meant to run, and nothing says that a pod of it is ready."""
        controller = workload.controller
        if controller and (controller.status.ready_replicas or controller.status.number_available):
            return False
        wanted = bool(controller.spec.replicas) if controller and workload.ref.kind != "CronJob" else False
        if workload.ref.kind == "Job" or not wanted:
            wanted = bool(workload.pods)
        return wanted and self.snapshot.saw(Pod) and not any(pod.ready for pod in workload.pods)

    @cached_property
    def _workload_of(self) -> dict[int, Workload]:
        return {id(pod): workload for workload in self.snapshot.workloads.values() for pod in workload.all_pods}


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


def named_by(event: Event) -> Iterator[Ref]:
    about = event.about
    yield about._replace(namespace="") if about.kind == "Node" else about
    # A pod that its controller deleted may have left no Event of its own.
    if event.reason == "SuccessfulDelete" and (deleted := _DELETED.match(event.message)):
        yield Ref("Pod", about.namespace, deleted[1])


def _home(pod: Pod) -> str:
    """The DaemonSet controller pins each pod to its node by name."""
    pinned = (name for term in pod.spec.node_terms for field in term.match_fields for name in field.values)
    return pod.spec.node_name or next(pinned, "")
