"""Making a controller count the pods of a replaced template as up to date.

A Deployment goes by its ReplicaSets' templates, so the running one is given the new template. A DaemonSet or
StatefulSet goes by a label that names a ControllerRevision, so the pods are given the new label.
"""

import time
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from tolerate.apply import patches
from tolerate.apply.live import Live
from tolerate.apply.patches import Patch
from tolerate.cluster.taints import tolerating, without
from tolerate.kube.base import Object
from tolerate.kube.controllers import (
    REVISION_LABEL,
    TEMPLATE_HASH,
    Controller,
    ControllerRevision,
    DaemonSet,
    Deployment,
    ReplicaSet,
)
from tolerate.kube.errors import TolerateError
from tolerate.kube.pods import Pod
from tolerate.kube.taints import Taint, Toleration, Tolerations
from tolerate.kube.workloads import Workload
from tolerate.results.plans import Edit
from tolerate.results.record import Added, PodField, Replaced
from tolerate.scheduler.matching import matches
from tolerate.scheduler.rollouts import progress, revision_of

K = TypeVar("K", bound=Object)
Json = dict[str, Any]

# A DaemonSet's status does not count its pods on tainted nodes, so it cannot show that their labels were seen.
_CACHE_LAG = 0.5


class Whole(NamedTuple, Generic[K]):
    """An object with its whole pod template. The typed one holds too few fields to tell that two are the same."""

    item: K
    template: Json

    @staticmethod
    def of(kind: type[K], raw: Json) -> "Whole[K]":
        try:
            return Whole(msgspec.convert(raw, kind), raw.get("data", raw)["spec"]["template"])
        except (msgspec.ValidationError, KeyError):
            raise TolerateError(f"{kind.__name__} {raw['metadata']['name']} cannot be read") from None

    def equals(self, other: "Whole[Any]", but_for: str = "") -> bool:
        def rest(template: Json) -> object:
            metadata = template.get("metadata") or {}
            labels = (metadata.get("labels") or {}) | {TEMPLATE_HASH: None}
            return labels, metadata.get("annotations"), template["spec"] | {but_for: None}

        return rest(self.template) == rest(other.template)


class Revisions:
    """`replaced` is None for a record that does not say what was replaced. Then any value of the field counts."""

    def __init__(self, live: Live, field: PodField, replaced: Replaced | None, protect: tuple[Taint, ...]) -> None:
        self._live, self._field, self._replaced, self._protect = live, field, replaced, protect
        # The revision that the pods count as, once it is known.
        self.current = ""

    def adopt(self, now: Whole[Controller]) -> bool:
        """Make the writes that are due. True once none is, and the controller is known to have seen them all."""
        return self._adopt_replica_sets(now) if isinstance(now.item, Deployment) else self._adopt_pods(now.item)

    def restore(self, read: Workload, now: Workload) -> None:
        """Put the ReplicaSets and labels back as they were read."""
        values = {child.metadata.uid: getattr(child.template.spec, self._field) for child in read.children}
        for child in now.children:
            if child.metadata.uid in values and (edit := Edit(child, self._field, values[child.metadata.uid])).changes:
                self._live.patch(child, patches.applying(edit))
        labels = {pod.metadata.uid: pod.labels.get(REVISION_LABEL) for pod in read.all_pods}
        self._live.patch_pods(now.all_pods, lambda pod: _relabelling(pod, labels.get(pod.metadata.uid))).or_raise()
        time.sleep(_CACHE_LAG)

    def _adopt_replica_sets(self, deployment: Whole[Controller]) -> bool:
        sets = self._owned(deployment.item, ReplicaSet)
        value = getattr(deployment.item.template.spec, self._field)
        candidates = [
            each
            for each in sets
            if each.equals(deployment) or self._was_replaced(deployment.item, _hash(each), each, deployment)
        ]
        # In mid-rollout there can be two. Keeping the one with more ready pods restarts the fewest.
        kept = max(candidates, key=lambda each: _standing(each, deployment), default=None)
        writes: list[tuple[ReplicaSet, Patch]] = []
        for each in sets:
            if each is kept:
                continue
            after = getattr(each.item.template.spec, self._field)
            if kept and each.equals(deployment):
                # The controller takes the oldest with its template, even an idle one, so that one must now differ.
                own = getattr(kept.item.template.spec, self._field)
                after = self._replaced.before if own == value and self._replaced else own
            elif each not in candidates and each.item.spec.replicas and self._field == "tolerations":
                # Its pods are of an older template, and it makes more of them until the rollout ends.
                listed = self._retolerated(after, value)
                if not (kept and listed == value and each.equals(deployment, but_for=self._field)):
                    after = listed
            if (edit := Edit(each.item, self._field, after)).changes:
                writes.append((each.item, patches.applying(edit)))
        if kept and not kept.equals(deployment):
            writes.append((kept.item, patches.retemplating(kept.item, deployment.template)))
        for item, patch in writes:
            self._live.patch(item, patch)
        self.current = _hash(kept) if kept else ""
        # Both controllers read one cache, so what a ReplicaSet's own has observed, the Deployment's has too.
        return not writes and all(progress(each.item).observed for each in candidates)

    def _retolerated(self, listed: Tolerations, value: Tolerations) -> Tolerations:
        before = self._replaced.before if self._replaced and isinstance(self._replaced.before, tuple) else ()
        removed = [Added(each, value.count(each)) for each in before if before.count(each) > value.count(each)]
        return tolerating(without(listed, removed), self._protect)

    def _adopt_pods(self, controller: Controller) -> bool:
        is_daemon_set = isinstance(controller, DaemonSet)
        revisions = {
            each.item.labels.get(REVISION_LABEL, "") if is_daemon_set else each.item.name: each
            for each in self._owned(controller, ControllerRevision)
        }
        if not revisions:
            return False
        newest = self.current = max(revisions, key=lambda label: revisions[label].item.revision)
        # Relabelling a pod that differs in anything else would hide a real update.
        old = {
            label for label, each in revisions.items() if self._was_replaced(controller, label, each, revisions[newest])
        }
        pods = [pod for pod in self._live.selected(controller, Pod, Pod, strict=True) if _is_owned(pod, controller)]
        if self._live.patch_pods(
            pods, lambda pod: _relabelling(pod, newest if revision_of(pod) in old else None)
        ).or_raise():
            return False
        # A StatefulSet that is held by its partition makes its missing pods from the old revision.
        self._live.protect(pods, self._protect)
        status, updated = controller.status, [pod for pod in pods if revision_of(pod) == newest]
        if not is_daemon_set:
            return status.updated_replicas >= sum(pod.active for pod in updated)
        if progress(controller).outdated > len(pods) - len(updated):
            return False
        if status.current_number_scheduled < len(pods):
            time.sleep(_CACHE_LAG)
        return True

    def _was_replaced(self, controller: Controller, label: str, revision: Whole[Any], present: Whole[Any]) -> bool:
        replaced = self._replaced
        if replaced and label and (replaced.revision, replaced.generation) == (label, controller.metadata.generation):
            # Nobody has changed the workload since. Any other difference was made by admission, or by new defaults.
            return True
        if not revision.equals(present, but_for=self._field):
            return False
        value = getattr(revision.item.template.spec, self._field) or None
        if replaced is None or value == (replaced.before or None) or revision.equals(present):
            return True
        # Pods from before the toleration was stripped may have it in another place or form.
        return self._field == "tolerations" and self._others(revision) == self._others(present)

    def _others(self, revision: Whole[Any]) -> list[Toleration]:
        listed: Tolerations = revision.item.template.spec.tolerations
        return [each for each in listed if not (each.key and any(matches(each, taint) for taint in self._protect))]

    def _owned(self, controller: Controller, kind: type[K]) -> list[Whole[K]]:
        listed = (Whole.of(kind, raw) for raw in self._live.selected(controller, kind, Json))
        return [each for each in listed if _is_owned(each.item, controller)]


def _is_owned(item: Object, controller: Controller) -> bool:
    owner = item.metadata.controller
    return owner is not None and owner.uid == controller.metadata.uid


def _hash(replica_set: Whole[ReplicaSet]) -> str:
    return replica_set.item.labels.get(TEMPLATE_HASH, "")


def _standing(replica_set: Whole[ReplicaSet], deployment: Whole[Controller]) -> tuple[int, bool, bool]:
    item = replica_set.item
    return item.status.ready_replicas, item.spec.replicas > 0, replica_set.equals(deployment)


def _relabelling(pod: Pod, revision: str | None) -> Patch:
    return patches.relabelling(pod, revision) if revision and revision != revision_of(pod) else []
