"""The admission policy that puts a stripped toleration back: whom it covers, and its manifests."""

import json
import re
from collections.abc import Iterable
from hashlib import sha256
from typing import Any

import msgspec

from tolerate.cluster.state import ClusterState
from tolerate.cluster.taints import toleration_for
from tolerate.kube.base import FIELD_MANAGER, RECORD_ANNOTATION, Ref
from tolerate.kube.controllers import CronJob, DaemonSet, Deployment, StatefulSet
from tolerate.kube.taints import Taint
from tolerate.kube.workloads import Workload
from tolerate.platforms.locks import LOCKS
from tolerate.results.plans import Plan
from tolerate.results.record import VERSION, Added, Record
from tolerate.scheduler.matching import matches, tolerates_for_ever

GROUP = "admissionregistration.k8s.io"
# Best first: stable in 1.36, beta in 1.34, alpha in 1.32.
API_VERSIONS = tuple(f"{GROUP}/{version}" for version in ("v1", "v1beta1", "v1alpha1"))
# Never ReplicaSets: a Deployment would not recognise a changed one as its own, and would make more without end.
_KINDS = (DaemonSet, Deployment, StatefulSet, CronJob)
_LISTED = 'request.kind.kind + "/" + request.namespace + "/" + object.metadata.name in '


def keeps(plan: Plan, taint: Taint) -> list[Workload]:
    """The workloads that the plan makes tolerate the taint, and those in it that already do so by its key."""
    return [
        step.workload
        for step in plan.steps
        if step.workload
        and isinstance(step.workload.controller, _KINDS)
        and taint in step.keeps
        and step.change.result != "failed"
    ]


def tolerates_by_key(state: ClusterState, workload: Workload, taint: Taint) -> bool:
    """Someone chose that it stays under this very taint."""
    own = workload.template.spec.tolerations
    by_key = any(each.key and matches(each, taint) for each in own) and tolerates_for_ever(own, taint)
    return by_key and (workload.is_daemon_set or not state.taints.is_transient(taint))


def policy_name(taint: Taint) -> str:
    """One policy for each toleration, so that runs for different taints never meet."""
    toleration = toleration_for(taint)
    for lock in LOCKS.values():
        if toleration == toleration_for(lock.taint):
            return f"tolerate-{lock.alias}"
    words = re.findall("[a-z0-9]+", taint.key.lower()[-40:])
    return "-".join(["tolerate", *words, sha256(msgspec.json.encode(toleration)).hexdigest()[:8]])


def policy_manifests(taint: Taint, refs: Iterable[Ref], api_version: str) -> list[dict[str, Any]]:
    """The policy and its binding. `api_version` is one of `API_VERSIONS`."""
    name = policy_name(taint)

    def manifest(kind: str, spec: dict[str, Any]) -> dict[str, Any]:
        metadata = {"name": name, "labels": {"app.kubernetes.io/managed-by": FIELD_MANAGER}}
        return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}

    rules = [
        {
            "apiGroups": [kind.group()],
            "apiVersions": ["v1"],
            "operations": ["CREATE", "UPDATE"],
            "resources": [kind.PLURAL],
        }
        for kind in _KINDS
    ]
    conditions = {
        "listed": _LISTED + _literal(sorted({str(ref) for ref in refs})),
        # Undo, and a change in place that has to be taken back, must be able to remove the toleration.
        "not-tolerate-itself": f'dyn(request).?options.?fieldManager.orValue("") != {_literal(FIELD_MANAGER)}',
    }
    policy = {
        # A fault in the policy must never block an upgrade.
        "failurePolicy": "Ignore",
        "reinvocationPolicy": "IfNeeded",
        "matchConstraints": {"resourceRules": rules},
        "matchConditions": [{"name": name, "expression": expression} for name, expression in conditions.items()],
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": _mutation(taint)}}],
    }
    return [
        manifest("MutatingAdmissionPolicy", policy),
        manifest("MutatingAdmissionPolicyBinding", {"policyName": name}),
    ]


def covered_by(policy: dict[str, Any]) -> frozenset[Ref] | None:
    """The workloads that a stored policy lists; None if it is not as `policy_manifests` wrote it."""
    for condition in policy["spec"].get("matchConditions", ()):
        if condition["expression"].startswith(_LISTED):
            try:
                listed = msgspec.json.decode(condition["expression"].removeprefix(_LISTED), type=list[str])
                return frozenset(msgspec.convert([text.split("/") for text in listed], list[Ref]))
            except msgspec.DecodeError:
                return None
    return None


def _variables(taint: Taint) -> dict[str, str]:
    """CEL. `matching` mirrors `scheduler.matching.matches`, and only its first entry counts."""
    key, value, effect = map(_literal, (taint.key, taint.value, taint.effect))
    matching = (
        f'filter(t, t.?key.orValue("") in ["", {key}] && t.?effect.orValue("") in ["", {effect}] && '
        f'(t.?operator.orValue("") == "Exists" || '
        f't.?operator.orValue("") in ["", "Equal"] && t.?value.orValue("") == {value}))'
    )

    def template(of: str) -> str:
        return f"cron ? {of}.spec.jobTemplate.spec.template : {of}.spec.template"

    return {
        "cron": 'request.kind.kind == "CronJob"',
        "template": template("object"),
        "oldTemplate": f"oldObject == null ? dyn({{}}) : ({template('oldObject')})",
        "entries": "template.spec.?tolerations.orValue([])",
        "oldEntries": "oldTemplate.?spec.?tolerations.orValue([])",
        "matching": f"entries.{matching}",
        "oldMatching": f"oldEntries.{matching}",
        # A write that leaves the template alone restarts nothing, and the policy must not make it do so.
        "needed": "(size(matching) == 0 || has(matching[0].tolerationSeconds)) && template != oldTemplate",
        # An entry goes back as and where it was, so that an upgrade that only strips it restarts nothing.
        "restoring": "size(oldMatching) > 0 && has(oldMatching[0].key) && !has(oldMatching[0].tolerationSeconds)",
        "index": "!restoring ? 0 : (entries.map(t, t in oldEntries && "
        "oldEntries.indexOf(t) < oldEntries.indexOf(oldMatching[0])) + [false]).indexOf(false)",
        # Replacing or recreating a workload drops its undo record too.
        "record": f'oldObject != null && {_record_of("oldObject")} != "" ? {_record_of("oldObject")} : '
        f'restoring ? "" : {_literal(Record(VERSION, (Added(toleration_for(taint)),)).encode())}',
    }


def _mutation(taint: Taint) -> str:
    def add(path: str, value: str) -> str:
        return f'[JSONPatch{{op: "add", path: {path}, value: {value}}}]'

    path = f'(cron ? "{CronJob.POD_SPEC}" : "{Deployment.POD_SPEC}") + "/tolerations"'
    ours = _literal(msgspec.to_builtins(toleration_for(taint)))
    entry = add(f'{path} + "/" + string(index)', f"restoring ? oldMatching[0] : {ours}")
    annotations = add('"/metadata/annotations"', "{}")
    record = add(f'"/metadata/annotations/" + jsonpatch.escapeKey("{RECORD_ANNOTATION}")', "record")
    body = (
        "!needed ? [] : "
        f"(size(entries) > 0 ? [] : {add(path, '[]')}) + {entry} + "
        f'({_record_of("object")} != "" || record == "" ? [] : '
        f"(has(object.metadata.annotations) ? [] : {annotations}) + {record})"
    )
    return _let(_variables(taint), body)


def _record_of(name: str) -> str:
    return f'{name}.metadata.?annotations[?"{RECORD_ANNOTATION}"].orValue("")'


def _let(variables: dict[str, str], body: str) -> str:
    """Binds each name for what follows it. The policy's own `variables` do not compile in a mutation on 1.32."""
    openings = [f"[{expression}].map({name}," for name, expression in variables.items()]
    return "\n".join([*openings, body + ")[0]" * len(variables)])


def _literal(value: object) -> str:
    """JSON's strings, lists and maps are CEL's too, so text stays text."""
    return json.dumps(value, ensure_ascii=False)
