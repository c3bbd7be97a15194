"""Reads and writes of single workloads and their pods."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from typing import Any, NamedTuple, TypeVar

from tolerate.apply import patches
from tolerate.apply.patches import Patch
from tolerate.clients.kube import Api, ApiError, Query, UnreachableError
from tolerate.clients.waiting import Retrying
from tolerate.cluster.taints import lacking
from tolerate.kube.base import Object
from tolerate.kube.controllers import Controller, CronJob, Deployment, Job, ReplicaSet
from tolerate.kube.errors import TolerateError
from tolerate.kube.pods import Pod
from tolerate.kube.selectors import spell
from tolerate.kube.taints import Taint
from tolerate.kube.workloads import Workload, group_workloads
from tolerate.results.plans import DELETED

K = TypeVar("K", bound=Object)
T = TypeVar("T")

ATTEMPTS = 8
# Enough to hide the round trip, and few enough to stay within the API server's flow control.
_PARALLEL_POD_WRITES = 16


class GoneError(TolerateError):
    """The workload was deleted after it was read."""


def clause(error: Exception) -> str:
    """Its message, ready for more to follow."""
    return str(error).rstrip(".")


def is_gone(error: BaseException) -> bool:
    return isinstance(error, GoneError) or (isinstance(error, ApiError) and error.code == 404)


class Patched(NamedTuple):
    """The result of patching many pods, each of which was tried."""

    pods: int
    first_error: BaseException | None

    def or_raise(self) -> int:
        if self.first_error:
            raise self.first_error
        return self.pods


class Live:
    def __init__(self, api: Api, retrying: Retrying | None = None) -> None:
        self.api, self._retrying = api, retrying or Retrying(0)
        self._pod_writers = ThreadPoolExecutor(_PARALLEL_POD_WRITES)

    def get(self, item: K) -> K:
        return self.get_as(item, type(item))

    def get_as(self, item: Object, shape: type[T]) -> T:
        return self._retrying(lambda: self.api.get(item.url, shape))

    def all(self, kind: type[K], namespace: str = "") -> list[K]:
        return self._retrying(lambda: self.api.list(kind.path(namespace), kind, unreadable={})[0])

    def selected(self, controller: Controller, kind: type[Object], shape: type[T], *, strict: bool = False) -> list[T]:
        """The objects of a kind that the controller's selector matches. Another controller's may be among them.

        One that cannot be read is passed over, or with `strict` is an error.
        """
        selector = controller.spec.selector
        query: Query = {"labelSelector": spell(selector.requirements)} if selector else {}
        path = kind.path(controller.namespace)
        return self._retrying(lambda: self.api.list(path, shape, query, unreadable=None if strict else {})[0])

    def patch(self, item: K, patch: Patch) -> K:
        return self.patch_as(item, patch, type(item))

    def patch_as(self, item: Object, patch: Patch, shape: type[T]) -> T:
        return self._retrying(lambda: self.api.patch(item.url, patch, shape))

    def retry_on_conflict(self, item: K, patch_for: Callable[[K], Patch]) -> K:
        """Patch an object, reading it again after each conflict. An empty patch means that it needs none."""
        for _ in range(ATTEMPTS - 1):
            try:
                return self.patch(item, patch) if (patch := patch_for(item)) else item
            except ApiError as error:
                if not error.conflict:
                    raise
            item = self.get(item)
        return self.patch(item, patch) if (patch := patch_for(item)) else item

    def reread(self, workload: Workload) -> Workload:
        if (controller := workload.controller) is None:
            found = group_workloads(workload.children, self.all(Pod, workload.ref.namespace)).get(workload.ref)
        else:
            controller = self.get(controller)
            child: Any = {Deployment: ReplicaSet, CronJob: Job}.get(type(controller))
            children = self.selected(controller, child, child) if child else []
            found = group_workloads([controller, *children], self.selected(controller, Pod, Pod)).get(workload.ref)
        if found is None:
            raise GoneError(DELETED)
        return found

    def patch_pods(self, pods: Iterable[Pod], patch_for: Callable[[Pod], Patch]) -> Patched:
        """One that has gone needs nothing."""
        unreachable = Event()

        def write(pod: Pod) -> bool:
            # Thousands of pods must not each wait out a cluster that has stopped answering.
            if unreachable.is_set():
                return False
            try:
                self.retry_on_conflict(pod, patch_for)
            except UnreachableError:
                unreachable.set()
                raise
            return True

        writes = [self._pod_writers.submit(write, pod) for pod in pods if patch_for(pod)]
        errors = [error for each in writes if (error := each.exception()) and not is_gone(error)]
        return Patched(sum(not each.exception() and each.result() for each in writes), next(iter(errors), None))

    def protect(self, pods: Iterable[Pod], taints: tuple[Taint, ...]) -> Patched:
        def patch_for(pod: Pod) -> Patch:
            new = lacking(pod.spec.tolerations, taints)
            return patches.retolerating(pod, new + pod.spec.tolerations) if new and pod.active else []

        return self.patch_pods(pods, patch_for)

    def release(self, controller: Controller) -> None:
        self.retry_on_conflict(controller, patches.releasing)
