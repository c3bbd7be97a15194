"""Remedies that several causes share, and the judgement of when a toleration is the right one."""

import re
from collections.abc import Collection
from functools import lru_cache

from tolerate.analysis import roles
from tolerate.analysis.causes.case import Case
from tolerate.analysis.causes.duties import duty_of
from tolerate.analysis.causes.near_misses import near_miss
from tolerate.analysis.causes.taint_kinds import kind_of, marks_trouble
from tolerate.analysis.impact.scenario import Scenario
from tolerate.analysis.owners import owner_of
from tolerate.analysis.tolerations import is_transient, toleration_for
from tolerate.model.base import Ref
from tolerate.model.commands import Operand, command, option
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
    return Remedy("tolerate", ref, text, scenario.command("fix", *option("--only", ref)))


def follows(subject: str, cause: object) -> Remedy:
    return Remedy("none", subject, f"Put {cause} right, and this follows. A toleration here would not help.")


def kubectl(verb: str, ref: Ref, *more: str) -> str:
    target = ref.name if verb in ("logs", "uncordon") else f"{ref.kind.lower()}/{ref.name}"
    return command("kubectl", verb, Operand(target), *(("-n", ref.namespace) if ref.namespace else ()), *more)


def may_tolerate(case: Case, workload: Workload, spec: PodSpec, taint: Taint) -> bool:
    """For a workload that has nowhere else to go: whether the nodes with this lasting taint are meant for it."""
    kind, duty = kind_of(case, taint), duty_of(case, workload)
    if near_miss(case, spec.tolerations, taint):
        return True
    if marks_trouble(taint):
        return workload.is_daemon_set
    if _asks_for(case, spec, taint):
        return True
    if kind == "dedicated":
        # Costly hardware is kept for the pods that use it, and for what they cannot do without.
        return (
            not _HARDWARE.search(str(taint))
            or duty is not None
            or workload.ref.namespace in _namespaces_on(case, taint)
        )
    if kind == "system":
        return duty is not None or workload.ref.namespace == "kube-system"
    return kind == "control-plane" and duty not in (None, roles.SIBLING, roles.WEBHOOK_BACKEND)


@lru_cache(maxsize=64)
def _namespaces_on(case: Case, taint: Taint) -> set[str]:
    """A chart often passes tolerations to its main workload, and forgets its hooks and helpers."""
    specs = ((ref, each.template.spec) for ref, each in case.snapshot.workloads.items() if not each.is_daemon_set)
    return {ref.namespace for ref, spec in specs if first_match(spec.tolerations, taint) and not _wants_device(spec)}


def _wants_device(spec: PodSpec) -> bool:
    return any("/" in resource for resource in requests(spec))


def _asks_for(case: Case, spec: PodSpec, taint: Taint) -> bool:
    """Its selector picks these nodes out, it must join pods there, or it requests a device."""
    wanted = [wish for wish in spec.wishes if wish.operator in ("In", "Exists")]
    telling = any(not wish.key.endswith(("/os", "/arch")) for wish in wanted)
    if kind_of(case, taint) == "foreign":
        named = any(taint.value in wish.values for wish in wanted)
        return named or (telling and case.index.selected(spec) != case.index.all)
    return telling or bool(spec.node_name or spec.pod_affinity) or _wants_device(spec)
