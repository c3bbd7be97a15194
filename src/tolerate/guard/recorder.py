"""Records taints as they come and go, and the taint behind each eviction."""

import math
import time
from collections import deque
from threading import Event, Lock
from typing import NamedTuple

from tolerate.guard import metrics
from tolerate.guard.blame import LAG, SKEW, Span, culprit, untolerated
from tolerate.guard.events import Events
from tolerate.guard.informer import Informer, Node
from tolerate.guard.tasks import log
from tolerate.kube.base import Object, Ref
from tolerate.kube.controllers import DaemonSet
from tolerate.kube.events import GUARD_REASON
from tolerate.kube.pods import Pod
from tolerate.kube.taints import Taint, Tolerations
from tolerate.scheduler.admission import with_daemon_tolerations
from tolerate.scheduler.matching import evicted_after

# How long a pod's case waits for the other watches to catch up.
_SETTLING = 0.5
# How long a taint that has gone is kept as a suspect.
_MEMORY = 3600


class Removal(NamedTuple):
    pod: Pod
    time: float
    # Kubernetes says that some taint did it. Otherwise it is a DaemonSet's pod, and one may have.
    certain: bool


class Recorder:
    def __init__(self, informer: Informer, events: Events) -> None:
        self._informer, self._events = informer, events
        self._lock = Lock()
        self._removals: deque[Removal] = deque()
        # The templates that DaemonSets had until a moment ago, since a repair may overtake the deletion.
        self._replaced: deque[tuple[float, Ref, Tolerations]] = deque(maxlen=256)
        # When the newest DaemonSet pods appeared, by uid. What ended before that cannot have removed them.
        self._born: dict[str, float] = {}
        # Pods that are going already are left out: the taint that did it may have gone, and another be there now.
        self._spans = {node.name: dict.fromkeys(node.taints, Span()) for node in informer.snapshot("").nodes}

    def notice(self, old: Object | None, new: Object | None) -> None:
        if isinstance(new, Pod):
            if old is None and _is_daemon(new):
                with self._lock:
                    self._born[new.metadata.uid] = time.monotonic()
            self._pod_changed(old if isinstance(old, Pod) else None, new)
        elif isinstance(new, Node):
            self._node_changed(old.taints if isinstance(old, Node) else (), new)
        elif isinstance(old, Node):
            self._node_gone(old)
        elif isinstance(old, DaemonSet) and isinstance(new, DaemonSet) and _tolerations(old) != _tolerations(new):
            self._replaced.append((time.monotonic(), old.ref, _tolerations(old)))

    def run(self, stop: Event) -> None:
        tidied = time.monotonic()
        while not stop.wait(0.1):
            now = time.monotonic()
            while self._removals and self._removals[0].time + _SETTLING <= now:
                self._judge(self._removals.popleft())
            if now > tidied + 60:
                self._forget(tidied := now)
        while self._removals:
            self._judge(self._removals.popleft())

    def _node_changed(self, before: tuple[Taint, ...], node: Node) -> None:
        now = time.monotonic()
        for taint in sorted(set(before) ^ set(node.taints)):
            change = "removed" if taint in before else "added"
            with self._lock:
                spans = self._spans.setdefault(node.name, {})
                spans[taint] = Span(now) if change == "added" else spans.get(taint, Span())._replace(removed=now)
            metrics.TAINT_CHANGES.labels(taint.key, change).inc()
            self._events.record(
                node,
                f"Taint{change.title()}",
                f"Taint {taint} was {change} {'to' if change == 'added' else 'from'} node {node.name}.",
                occasion=(node.metadata.resource_version, str(taint)),
                node=node.name,
                warning=False,
            )

    def _node_gone(self, node: Node) -> None:
        """Its taints go with it, since a new node may take its name."""
        with self._lock:
            spans = self._spans.get(node.name, {})
            for taint in spans.keys() & node.taints:
                spans[taint] = spans[taint]._replace(removed=time.monotonic())

    def _pod_changed(self, old: Pod | None, pod: Pod) -> None:
        # Only the moment when it starts to go counts: a taint that lands on a Terminating pod ended nothing.
        if pod.mirror or not pod.spec.node_name or (old and (old.metadata.deletion_timestamp or _refused(old))):
            return
        if _refused(pod) or _deleted_for_a_taint(pod):
            self._removals.append(Removal(pod, time.monotonic(), certain=True))
        elif old and _is_daemon(pod) and _deleted_without_a_mark(pod):
            self._removals.append(Removal(pod, time.monotonic(), certain=False))

    def _judge(self, removal: Removal) -> None:
        pod, node = removal.pod, removal.pod.spec.node_name
        with self._lock:
            spans, born = dict(self._spans.get(node, {})), self._born.get(pod.metadata.uid, -math.inf)
        if removal.certain:
            taint = culprit(pod.spec.tolerations, spans, removal.time)
            seconds = taint and evicted_after(pod.spec.tolerations, (taint,))
            how = f"it tolerated the taint for only {seconds} s" if seconds else "it did not tolerate the taint"
        else:
            # The DaemonSet controller races the taint manager, goes by the template, and leaves no mark.
            spans = {taint: span for taint, span in spans.items() if span.removed > born + SKEW}
            templates = self._templates(pod, since=max(born, removal.time - LAG))
            taints = (untolerated(each, spans, removal.time) for each in templates)
            taint, how = next(filter(None, taints), None), "its DaemonSet did not tolerate the taint"
        if taint:
            metrics.EVICTIONS.labels(taint.key).inc()
            message = f"Taint {taint} on node {node} evicted this pod because {how}."
            self._events.record(pod, GUARD_REASON, message, node=node)
        elif removal.certain:
            metrics.EVICTIONS.labels("").inc()
            log.warning(f"{pod.ref}: a taint on node {node} evicted it, but which one was not seen.")

    def _templates(self, pod: Pod, since: float) -> list[Tolerations]:
        """Those by which the DaemonSet controller may have judged the pod."""
        owner = pod.metadata.controller
        assert owner
        maker = self._informer.get(DaemonSet, owner.name, pod.namespace)
        if maker is None or maker.metadata.uid != owner.uid or maker.metadata.deletion_timestamp:
            return []
        recent = [old for at, ref, old in self._replaced.copy() if ref == maker.ref and at > since]
        return [_tolerations(maker), *recent]

    def _forget(self, now: float) -> None:
        nodes = {node.name for node in self._informer.snapshot("").nodes}
        with self._lock:
            self._born = {uid: born for uid, born in self._born.items() if born > now - 60}
            self._spans = {
                name: {taint: span for taint, span in spans.items() if span.removed > now - _MEMORY}
                for name, spans in self._spans.items()
                if name in nodes or any(span.added > now - 60 for span in spans.values())
            }


def _tolerations(daemon_set: DaemonSet) -> Tolerations:
    spec = daemon_set.template.spec
    return with_daemon_tolerations(spec.tolerations, spec.host_network)


def _deleted_for_a_taint(pod: Pod) -> bool:
    """The taint manager marks a pod and then deletes it. It also marks pods that were going anyway."""
    metadata = pod.metadata
    if metadata.deletion_timestamp is None or pod.disruption.reason != "DeletionByTaintManager":
        return False
    marked = pod.disruption.last_transition_time
    # In seconds, since a pod may ask for a grace period that no date can hold.
    deleted = metadata.deletion_timestamp.timestamp() - (metadata.deletion_grace_period_seconds or 0)
    return marked is None or marked.timestamp() <= deleted + LAG


def _deleted_without_a_mark(pod: Pod) -> bool:
    return pod.metadata.deletion_timestamp is not None and not pod.finished and not pod.disruption.reason


def _is_daemon(pod: Pod) -> bool:
    owner = pod.metadata.controller
    return owner is not None and owner.kind == "DaemonSet"


def _refused(pod: Pod) -> bool:
    """The kubelet fails a newly bound pod that does not tolerate a NoExecute taint."""
    return pod.status.reason == "TaintToleration"
