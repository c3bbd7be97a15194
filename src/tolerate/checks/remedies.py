"""Remedies that several causes share, and the judgement of when a toleration is the right one."""

from collections.abc import Collection, Iterable
from importlib.resources import files

from msgspec.structs import replace

from tolerate.checks.near_misses import near_miss
from tolerate.cluster.owners import owner_of
from tolerate.cluster.state import per_state
from tolerate.cluster.taints import lacking, toleration_for
from tolerate.cluster.vouching import SYSTEM_NAMESPACE
from tolerate.kube.base import Ref
from tolerate.kube.pods import PodSpec
from tolerate.kube.taints import PREFER_NO_SCHEDULE, Taint
from tolerate.kube.wording import some
from tolerate.kube.workloads import Workload
from tolerate.platforms import roles
from tolerate.platforms.catalogue import Entry, TaintClass, read_data
from tolerate.platforms.locks import LOCKS
from tolerate.platforms.pools import LAUNCHER, avoids_node_pools
from tolerate.results.commands import Operand, command, option
from tolerate.results.findings import Action, Remedy
from tolerate.scheduler.admission import held_back
from tolerate.scheduler.matching import first_match
from tolerate.scheduler.resources import requests
from tolerate.scheduler.scheduler import Rule
from tolerate.scheduler.topology import hard_spread
from tolerate.scheduler.volumes import claimed_volumes, spell_place
from tolerate.simulate.change import NodeChange
from tolerate.simulate.impact import WorkloadImpact
from tolerate.simulate.simulation import Simulation


class _Advice(Entry, frozen=True):
    no_room: dict[Rule, str]
    instead_of_tolerating: dict[TaintClass, str]
    stranded: dict[Rule, tuple[Action, str]]
    creation_refused: dict[str, str]


ADVICE = read_data(files(__package__) / "advice.toml", _Advice)
BELOW_PARTITION = (
    "Its template tolerates this, but pods below its partition come from an older one. Finish the rollout."
)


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
    return Remedy("tolerate", ref, text, _fix_command(ref, taints, flags), tuple(taints))


def tolerate_remedy(ref: str, taints: Iterable[Taint]) -> Remedy:
    """The short form, for a forecast."""
    barring = [taint for taint in taints if taint.effect != PREFER_NO_SCHEDULE]
    return Remedy("tolerate", ref, f"Tolerate {some(barring)}.", _fix_command(ref, barring), tuple(barring))


def _fix_command(ref: str, taints: Iterable[Taint], flags: tuple[str, ...] = ()) -> str:
    return NodeChange(dict.fromkeys(taints, frozenset()), flags=flags).command("fix", *option("--only", ref))


def fix_first(subject: str, cause: object) -> Remedy:
    return Remedy("none", subject, f"Fix {cause} first. A toleration here would not help.")


def describing(action: Action, ref: Ref, text: str) -> Remedy:
    """A remedy whose command describes its target."""
    return Remedy(action, str(ref), text, kubectl("describe", ref))


def kubectl(verb: str, ref: Ref, *more: str) -> str:
    target = ref.name if verb in ("logs", "uncordon") else f"{ref.kind.lower()}/{ref.name}"
    return command("kubectl", verb, Operand(target), *(("-n", ref.namespace) if ref.namespace else ()), *more)


def may_tolerate(state: Simulation, workload: Workload, spec: PodSpec, taint: Taint) -> bool:
    """For a workload that has nowhere else to go: whether the nodes with this lasting taint are meant for it."""
    kind, role = state.taints.class_of(taint), state.roles.get(workload.ref)
    if near_miss(state, spec.tolerations, taint) or _asks_for(state, spec, taint) or kind is TaintClass.DEDICATED:
        return True
    if kind is TaintClass.HARDWARE:
        # Costly hardware is kept for the pods that use it, and for what they cannot do without.
        return role is not None or workload.ref.namespace in _namespaces_on(state, taint)
    if kind is TaintClass.SYSTEM:
        return role is not None or workload.ref.namespace == SYSTEM_NAMESPACE
    return kind is TaintClass.CONTROL_PLANE and role not in (None, roles.SIBLING, roles.WEBHOOK_BACKEND)


@per_state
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


def remedy_for(after: Simulation, impact: WorkloadImpact) -> Remedy:
    change, ref = after.change, str(impact.workload.ref)
    if impact.held_up_by and not impact.failures:
        return Remedy("review", ref, f"Get {impact.held_up_by} ready first.")
    if impact.pool_taints_to_tolerate and not any(map(after.taints.is_transient, impact.pool_taints_to_tolerate)):
        remedy = tolerate_remedy(ref, impact.pool_taints_to_tolerate)
        text = f"Give it an untainted pool; tolerate {some(impact.pool_taints_to_tolerate)} only if it belongs there."
        return remedy if impact.role else replace(remedy, action="add-nodes", text=text)
    template = impact.workload.template.spec
    if held_back(impact.workload) and change.taints and not lacking(template.tolerations, change.taints):
        return Remedy("review", ref, BELOW_PARTITION)
    # `fix` gives the toleration for good only to one that has to run there.
    belongs = impact.needs_toleration or impact.workload.is_daemon_set or not LOCKS.keys().isdisjoint(change.taints)
    if impact.loops and not (impact.role and change.taints and belongs):
        return Remedy("narrow-toleration", ref, "Remove or narrow its timed toleration, or make it permanent.")
    if not change.taints or (
        (change.moves_nodes or impact.preempted)
        and not (impact.needs_toleration or impact.loops or (impact.workload.is_daemon_set and not impact.preempted))
    ):
        return _for_nodes(after, impact, ref)
    if not impact.workload.is_daemon_set and any(map(after.taints.is_transient, change.taints)):
        return Remedy("add-nodes", ref, "Give it other nodes: this taint marks a node as unfit for pods.")
    if impact.workload.ref.kind == "Job" and impact.workload.metadata.uid and not impact.evictions:
        return Remedy("review", ref, "A Job's template cannot change. Add the toleration where the Job is made.")
    remedy = tolerate_remedy(ref, change.taints)
    text = "Give it other nodes; tolerate the taint only if it belongs on these."
    return remedy if impact.role else replace(remedy, action="add-nodes", text=text)


def _for_nodes(after: Simulation, impact: WorkloadImpact, ref: str) -> Remedy:
    workload = impact.workload
    if impact.never_replaced:
        return Remedy("add-nodes" if workload.is_static else "review", ref, impact.never_replaced.remedy)
    if avoids_node_pools(workload.template.spec):
        return Remedy("add-nodes", ref, f"Keep nodes that {LAUNCHER} does not manage: it may run on no others.")
    if workload.is_daemon_set and not impact.preempted:
        return Remedy(
            "change-selector", ref, "Widen its node selector or affinity, or keep the labels that it asks for."
        )
    if workload.is_daemon_set:
        return Remedy("review", ref, "Give it a higher priority than the pods that preempt it, or give those room.")
    # The rule that binds is the one on the nodes that come nearest. A new pool matters more than the nodes that stay.
    ranked = sorted(impact.failures.items(), key=lambda item: bool(item[1] & after.index.elastic))[::-1]
    for failure, _ in ranked if impact.unplaced else ():
        spreads = hard_spread(impact.unplaced) if impact.unplaced and failure.rule == "spread" else []
        for each in (each for each in spreads if each.topology_key == failure.what):
            if each.min_domains > 1 or each.node_taints_policy == "Honor":
                least = f", or lower its minDomains of {each.min_domains}" if each.min_domains > 1 else ""
                return Remedy("add-nodes", ref, f"Give it room on nodes with each value of {failure.what}{least}.")
        if failure.rule in ADVICE.stranded:
            action, text = ADVICE.stranded[failure.rule]
            return Remedy(action, ref, text.format(failure.what) + _where_volumes_are(after, impact))
    return Remedy("add-nodes", ref, "Keep or add nodes that suit it." + _where_volumes_are(after, impact))


def _where_volumes_are(after: Simulation, impact: WorkloadImpact) -> str:
    """Whatever else is in the way, a new node must be where they are."""
    volumes = claimed_volumes(after.before.snapshot, impact.unplaced) if impact.unplaced else ()
    places = {place: name for name, volume in volumes if volume and (place := spell_place(volume))}
    return "".join(f" The volume of its claim {name} needs a node with {place}." for place, name in places.items())
