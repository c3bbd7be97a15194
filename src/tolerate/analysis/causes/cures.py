"""Remedies that several causes share, and the judgement of when a toleration is the right one."""

import re
import shlex
from collections.abc import Collection

from tolerate.analysis import roles
from tolerate.analysis.causes.case import Case
from tolerate.analysis.causes.duties import duty_of
from tolerate.analysis.causes.near_misses import near_miss
from tolerate.analysis.causes.taint_kinds import kind_of
from tolerate.analysis.owners import owner_of
from tolerate.analysis.scenario import Scenario
from tolerate.analysis.tolerations import is_transient, toleration_for
from tolerate.model.base import Ref
from tolerate.model.findings import Remedy
from tolerate.model.pods import PodSpec
from tolerate.model.taints import Taint
from tolerate.model.wording import some
from tolerate.model.workloads import Workload
from tolerate.rules.matching import first_match
from tolerate.rules.resources import requests

_HARDWARE = re.compile(r"gpu|neuron|\btpu\b|accelerator", re.I)


def tolerate(case: Case, workload: Workload, taints: Collection[Taint], condition: str = "") -> Remedy:
    ref, owner = str(workload.ref), owner_of(workload)
    text = (
        f"{condition}{'add' if condition else 'Add'} {some([toleration_for(t) for t in taints])} to {ref}, "
        "first in its list."
    )
    if owner.tool != "unknown":
        text += f" Its owner is {owner}; for the change to last, {owner.to_last}."
    if not workload.is_daemon_set and any(map(is_transient, taints)):
        # `fix` refuses these for anything but a DaemonSet.
        return Remedy("tolerate", ref, text)
    flags = case.scenario.flags if set(taints) <= set(case.scenario.taints) else ()
    scenario = Scenario(dict.fromkeys(taints, frozenset()), flags=flags)
    return Remedy("tolerate", ref, text, scenario.command("fix", "--only", ref))


def follows(subject: str, cause: object) -> Remedy:
    return Remedy("none", subject, f"Put {cause} right, and this follows. A toleration here would not help.")


def kubectl(verb: str, ref: Ref, *more: str) -> str:
    target = ref.name if verb in ("logs", "uncordon") else f"{ref.kind.lower()}/{ref.name}"
    return shlex.join(["kubectl", verb, target, *(("-n", ref.namespace) if ref.namespace else ()), *more])


def may_tolerate(case: Case, workload: Workload, spec: PodSpec, taint: Taint) -> bool:
    """For a workload that has nowhere else to go: whether the nodes with this lasting taint are meant for it."""
    kind, duty = kind_of(case, taint), duty_of(case, workload)
    if near_miss(case, spec.tolerations, taint) or _asks_for(case, spec, taint):
        return True
    if kind == "dedicated":
        # Costly hardware is kept for the pods that use it, and for what they cannot do without.
        return not _HARDWARE.search(str(taint)) or duty is not None or _neighbour_tolerates(case, workload, taint)
    if kind == "system":
        return duty is not None or workload.ref.namespace == "kube-system"
    return kind == "control-plane" and duty not in (None, roles.SIBLING, roles.WEBHOOK_BACKEND)


def _neighbour_tolerates(case: Case, workload: Workload, taint: Taint) -> bool:
    """A chart often passes tolerations to its main workload, and forgets its hooks and helpers."""
    neighbours = (each for ref, each in case.snapshot.workloads.items() if ref.namespace == workload.ref.namespace)
    specs = (each.template.spec for each in neighbours if not each.is_daemon_set)
    return any(first_match(spec.tolerations, taint) and not _wants_device(spec) for spec in specs)


def _wants_device(spec: PodSpec) -> bool:
    return any("/" in resource for resource in requests(spec))


def _asks_for(case: Case, spec: PodSpec, taint: Taint) -> bool:
    """Its selector picks these nodes out, or it requests a device."""
    terms = spec.node_affinity.node_selector_terms if spec.node_affinity else ()
    keys = {
        *spec.node_selector,
        *(r.key for term in terms for r in term.match_expressions if r.operator in ("In", "Exists")),
    }
    telling = {key for key in keys if not key.endswith(("/os", "/arch"))}
    if kind_of(case, taint) == "foreign":
        return taint.value in spec.node_selector.values() or (
            bool(telling) and case.index.selected(spec) != case.index.all
        )
    return bool(telling or spec.node_name) or _wants_device(spec)
