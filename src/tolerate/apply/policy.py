"""Writing a taint's admission policy, and proving with a dry run what it does."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import msgspec

from tolerate.apply import patches
from tolerate.apply.live import ATTEMPTS
from tolerate.clients.kube import Api, ApiError, Query
from tolerate.clients.waiting import ticks
from tolerate.kube.base import FIELD_MANAGER, Ref
from tolerate.kube.controllers import Controller
from tolerate.kube.errors import TolerateError
from tolerate.kube.taints import Toleration
from tolerate.plan.policy import policy_manifests
from tolerate.plan.policy_plans import (
    is_current,
    keeping,
    not_installed,
    policy_step,
    to_cover,
    to_uncover,
    unproven,
)
from tolerate.plan.steps import Choice
from tolerate.results.plans import KeeperStep, Plan
from tolerate.results.policies import BINDINGS, POLICIES, StoredPolicy
from tolerate.scheduler.matching import tolerates_for_ever
from tolerate.sources.policies import read_policy

# The API server takes up a policy within about a second.
_PATIENCE = 10
# Not our usual name, which the policy leaves alone.
_PROBE: Query = {"dryRun": "All", "fieldManager": f"{FIELD_MANAGER}-dry-run"}
_STRIPPED = (Toleration("kubectl-tolerate/dry-run", "Exists", effect="NoSchedule"),)
_MOST_PROBES = 3


class PolicyWriter:
    def __init__(self, api: Api, stored: StoredPolicy, step: KeeperStep) -> None:
        self._api, self._read, self._now = api, stored, stored
        # The step as it stands: planned at first, and then with its result.
        self.step = step

    def cover(self, plan: Plan) -> None:
        """It is safe before the workloads are patched, since the policy never starts a rollout."""
        if self.step.result == "planned":
            adding = to_cover(plan, self._read)
            try:
                self._relist(lambda listed: listed | adding)
            except TolerateError as error:
                self.step = not_installed(self._read, str(error))

    def prove(self, plan: Plan) -> None:
        """`plan` has its results. A workload that did not get the toleration after all is taken out again."""
        if self.step.result != "planned":
            return
        try:
            if unpatched := self._failed(plan, self._now.listed - self._read.listed, tolerating=False):
                self._relist(lambda listed: listed - unpatched)
        except TolerateError as error:
            self.step = unproven(self._now, str(error))
            return
        stored = self._now
        new = stored.listed - self._read.in_force or stored.listed
        if not new:
            self.step = policy_step(stored, "skipped", "no workload got the toleration", ())
        elif doubt := self._await(plan, new, mutating=True):
            self.step = unproven(stored, doubt)
        else:
            self.step = policy_step(stored, "patched", f"{keeping(new)}; a dry run shows it at work", stored.listed)

    def uncover(self, plan: Plan, choice: Choice) -> frozenset[Ref]:
        """Returns the workloads that it was to let go of and could not."""
        if self.step.result != "planned":
            return frozenset()
        removing = to_uncover(plan, self._read, choice)
        try:
            self._relist(lambda listed: listed - removing)
        except TolerateError as error:
            self.step = policy_step(self._read, "failed", str(error), self._read.in_force)
            return removing
        # Only a pause for the API server to catch up: undo's own writes are never mutated.
        self._await(plan, removing, mutating=False)
        self.step = policy_step(self._now, "patched", self.step.reason, self._now.listed)
        return frozenset()

    def cover_again(self, plan: Plan) -> None:
        """Give the cover back to the workloads whose toleration could not be removed after all."""
        if self.step.result != "patched":
            return
        try:
            if kept := self._failed(plan, self._read.listed - self._now.listed, tolerating=True):
                self._relist(lambda listed: listed | kept)
                reason = "covers only the workloads that still have the toleration"
                self.step = policy_step(self._now, "patched", reason, self._now.listed)
        except TolerateError as error:
            reason = f"no longer covers the workloads that could not be changed: {error}"
            self.step = replace(self.step, result="failed", reason=reason)

    def _failed(self, plan: Plan, among: frozenset[Ref], *, tolerating: bool) -> frozenset[Ref]:
        """Those whose change failed, by whether they tolerate the taint now: a change can fail after its patch."""
        failed = (step.workload for step in plan.steps if step.workload and step.change.result == "failed")
        read = (workload.controller for workload in failed if workload.controller and workload.ref in among)
        now = (self._api.get(controller.url, type(controller)) for controller in read)
        return frozenset(controller.ref for controller in now if self._tolerates(controller) == tolerating)

    def _tolerates(self, controller: Controller) -> bool:
        return tolerates_for_ever(controller.template.spec.tolerations, self._read.taint)

    def _relist(self, change: Callable[[frozenset[Ref]], frozenset[Ref]]) -> None:
        """Read afresh and written conditionally, so that runs at the same time lose no entry."""
        for _ in range(ATTEMPTS * 2):
            stored = read_policy(self._api, self._read.taint, self._read.api_version)
            if stored.unread:
                raise TolerateError(stored.unread)
            listed = change(stored.listed)
            try:
                if listed:
                    self._write(stored, listed)
                else:
                    self._delete(stored)
            except ApiError as error:
                if error.code not in (404, 409):
                    raise
            else:
                self._now = replace(stored, listed=listed)
                return
        raise TolerateError("something else keeps writing to it")

    def _write(self, stored: StoredPolicy, listed: frozenset[Ref]) -> None:
        policy, binding = policy_manifests(stored.taint, listed, stored.api_version)
        query = {"fieldManager": FIELD_MANAGER}
        if stored.policy is None:
            self._api.request("POST", stored.collection(POLICIES), policy, query)
        elif not is_current(stored, listed):
            self._api.request("PUT", stored.url(POLICIES), stored.policy | {"spec": policy["spec"]}, query)
        if stored.binding is None:
            self._api.request("POST", stored.collection(BINDINGS), binding, query)

    def _delete(self, stored: StoredPolicy) -> None:
        # The policy goes first: if another run has just added to it, that is a conflict, and the binding stays.
        for plural, found in ((POLICIES, stored.policy), (BINDINGS, stored.binding)):
            if found:
                as_read: dict[str, Any] = {key: found["metadata"][key] for key in ("uid", "resourceVersion")}
                self._api.request("DELETE", stored.url(plural), {"preconditions": as_read})

    def _await(self, plan: Plan, refs: Iterable[Ref], *, mutating: bool) -> str | None:
        """Wait until a dry run that strips one of these is, or is not, mutated. Returns why that was not seen."""
        workloads = plan.snapshot.workloads
        controllers = [each for ref in sorted(refs) if ref in workloads and (each := workloads[ref].controller)]
        doubt = "none of the workloads that it lists exists"
        for controller in controllers[:_MOST_PROBES]:
            try:
                if any(self._mutates(controller) == mutating for _ in ticks(_PATIENCE, 0.1)):
                    return None
            except TolerateError as error:
                doubt = str(error)
            else:
                return f"after {_PATIENCE} s, a dry run could still strip the toleration from {controller.ref}"
        return doubt

    def _mutates(self, controller: Controller) -> bool:
        patch = patches.put(f"{controller.POD_SPEC}/tolerations", _STRIPPED)
        reply = self._api.request("PATCH", controller.url, patch, _PROBE, "application/json-patch+json")
        return self._tolerates(msgspec.json.decode(reply, type=type(controller)))
