"""Remedies that several causes share, and the judgement of when a toleration is the right one."""

from collections.abc import Collection
from functools import lru_cache

from tolerate.checks.near_misses import near_miss
from tolerate.cluster.owners import owner_of
from tolerate.cluster.tolerations import toleration_for
from tolerate.kube.base import Ref
from tolerate.kube.pods import PodSpec
from tolerate.kube.taints import Taint
from tolerate.kube.wording import some
from tolerate.kube.workloads import Workload
from tolerate.platforms import roles
from tolerate.platforms.catalogue import TaintClass
from tolerate.results.commands import Operand, command, option
from tolerate.results.findings import Remedy
from tolerate.scheduler.matching import first_match
from tolerate.scheduler.resources import requests
from tolerate.simulate.change import NodeChange
from tolerate.simulate.simulation import Simulation


def tolerate(state: Simulation, workload: Workload, taints: Collection[Taint], condition: str = "") -> Remedy:
    ref, owner = str(workload.ref), owner_of(workload)
    text = (
        f"{condition}{'add' if condition else 'Add'} {some([toleration_for(t) for t in taints])} to {ref}, "
        "first in its list."
    )
    if owner.tool != "unknown":
        text += f" Its owner is {owner}; for the change to last, {owner.to_last}."
    if not workload.is_daemon_set and any(map(state.taints.is_transient, taints)):
        # `fix` refuses these for anything but a DaemonSet.
        return Remedy("tolerate", ref, text)
    flags = state.change.flags if set(taints) <= set(state.change.taints) else ()
    change = NodeChange(dict.fromkeys(taints, frozenset()), flags=flags)
    return Remedy("tolerate", ref, text, change.command("fix", *option("--only", ref)))


def follows(subject: str, cause: object) -> Remedy:
    return Remedy("none", subject, f"Put {cause} right, and this follows. A toleration here would not help.")


def kubectl(verb: str, ref: Ref, *more: str) -> str:
    target = ref.name if verb in ("logs", "uncordon") else f"{ref.kind.lower()}/{ref.name}"
    return command("kubectl", verb, Operand(target), *(("-n", ref.namespace) if ref.namespace else ()), *more)


def may_tolerate(state: Simulation, workload: Workload, spec: PodSpec, taint: Taint) -> bool:
    """For a workload that has nowhere else to go: whether the nodes with this lasting taint are meant for it."""
    kind, role = state.taints.class_of(taint), state.roles.get(workload.ref)
    if near_miss(state, spec.tolerations, taint):
        return True
    if _asks_for(state, spec, taint):
        return True
    if kind is TaintClass.DEDICATED:
        return True
    if kind is TaintClass.HARDWARE:
        # Costly hardware is kept for the pods that use it, and for what they cannot do without.
        return role is not None or workload.ref.namespace in _namespaces_on(state, taint)
    if kind is TaintClass.SYSTEM:
        return role is not None or workload.ref.namespace == "kube-system"
    return kind is TaintClass.CONTROL_PLANE and role not in (None, roles.SIBLING, roles.WEBHOOK_BACKEND)


@lru_cache(maxsize=64)
def _namespaces_on(state: Simulation, taint: Taint) -> set[str]:
    """A chart often passes tolerations to its main workload, and forgets its hooks and helpers."""
    specs = ((ref, each.template.spec) for ref, each in state.snapshot.workloads.items() if not each.is_daemon_set)
    return {ref.namespace for ref, spec in specs if first_match(spec.tolerations, taint) and not _wants_device(spec)}


def _wants_device(spec: PodSpec) -> bool:
    return any("/" in resource for resource in requests(spec))


def _asks_for(state: Simulation, spec: PodSpec, taint: Taint) -> bool:
    """Its selector picks these nodes out, it must join pods there, or it requests a device."""
    wanted = [requirement for requirement in spec.node_requirements if requirement.operator in ("In", "Exists")]
    telling = any(not requirement.key.endswith(("/os", "/arch")) for requirement in wanted)
    if state.taints.class_of(taint) is TaintClass.FOREIGN:
        named = any(taint.value in requirement.values for requirement in wanted)
        return named or (telling and state.index.selected(spec) != state.index.all)
    return telling or bool(spec.node_name or spec.pod_affinity) or _wants_device(spec)
