"""Reads and writes of single workloads and their pods."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from threading import Event
from typing import TypeVar

from tolerate.analysis.tolerations import lacking
from tolerate.apply import patches
from tolerate.apply.patches import Patch
from tolerate.clients.kube import Api, ApiError, Query, UnreachableError
from tolerate.model.base import Object
from tolerate.model.controllers import Controller, CronJob, Deployment, Job, ReplicaSet
from tolerate.model.errors import TolerateError
from tolerate.model.plans import Edit
from tolerate.model.pods import Pod
from tolerate.model.selectors import spell
from tolerate.model.taints import Taint
from tolerate.model.workloads import Workload, group_workloads

K = TypeVar("K", bound=Object)

ATTEMPTS = 8
# Enough to hide the round trip, and few enough to stay within the API server's flow control.
_PARALLEL_POD_WRITES = 16


class GoneError(TolerateError):
    """The workload was deleted after it was read."""


def clause(error: TolerateError) -> str:
    """Its message, ready for more to follow."""
    return str(error).rstrip(".")


class Live:
    def __init__(self, api: Api) -> None:
        self.api = api
        self._pod_writers = ThreadPoolExecutor(_PARALLEL_POD_WRITES)

    def get(self, item: K) -> K:
        return self.api.get(item.url, type(item))

    def patch(self, item: K, patch: Patch) -> K:
        return self.api.patch(item.url, patch, type(item))

    def edit(self, edit: Edit) -> None:
        self.patch(edit.target, patches.as_read(edit.target) + patches.editing(edit))

    def insist(self, item: K, patch_for: Callable[[K], Patch]) -> K:
        """Patch an object, reading it again after each conflict. An empty patch means that it needs none."""
        for _ in range(ATTEMPTS - 1):
            try:
                return self.patch(item, patch) if (patch := patch_for(item)) else item
            except ApiError as error:
                if not error.conflict:
                    raise
            item = self.get(item)
        return self.patch(item, patch) if (patch := patch_for(item)) else item

    def owned(self, controller: Controller, kind: type[K]) -> list[K]:
        """The objects of a kind that the controller's selector matches. Another controller's may be among them."""
        selector = controller.spec.selector
        query: Query = {"labelSelector": spell(selector.requirements)} if selector else {}
        return self.api.list(kind.path(controller.namespace), kind, query)[0]

    def reread(self, workload: Workload) -> Workload:
        if (controller := workload.controller) is None:
            pods = self.api.list(Pod.path(workload.ref.namespace), Pod)[0]
            found = group_workloads(workload.children, pods).get(workload.ref)
        else:
            child = {Deployment: ReplicaSet, CronJob: Job}.get(type(controller))
            children = self.owned(controller, child) if child else []
            pods = self.owned(controller, Pod)
            found = group_workloads([self.get(controller), *children], pods).get(workload.ref)
        if found is None:
            raise GoneError("it was deleted meanwhile")
        return found

    def current_pods(self, workload: Workload) -> tuple[Pod, ...]:
        """Its pods as they are now."""
        if workload.controller is None:
            return ()
        if isinstance(workload.controller, CronJob):
            # A Job born meanwhile may be of the old template.
            return self.reread(workload).pods
        pods = self.owned(workload.controller, Pod)
        return group_workloads([workload.controller, *workload.children], pods)[workload.ref].pods

    def patch_pods(self, pods: Iterable[Pod], patch_for: Callable[[Pod], Patch]) -> None:
        """Every pod is tried before the first refusal is raised. One that has gone needs nothing."""
        unreachable = Event()

        def write(pod: Pod) -> None:
            try:
                # Thousands of pods must not each wait out a cluster that has stopped answering.
                if not unreachable.is_set():
                    self.insist(pod, patch_for)
            except UnreachableError:
                unreachable.set()
                raise

        writes = [self._pod_writers.submit(write, pod) for pod in pods if patch_for(pod)]
        errors = [error for each in writes if (error := each.exception())]
        for error in errors:
            if not (isinstance(error, ApiError) and error.code == 404):
                raise error

    def protect(self, pods: Iterable[Pod], taints: tuple[Taint, ...]) -> None:
        def patch_for(pod: Pod) -> Patch:
            new = lacking(pod.spec.tolerations, taints)
            return patches.retolerating(pod, new + pod.spec.tolerations) if new and pod.active else []

        self.patch_pods(pods, patch_for)

    def release(self, controller: Controller) -> None:
        self.insist(controller, patches.releasing)
