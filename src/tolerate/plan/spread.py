"""`spread`: the plan that keeps a workload's replicas apart, and the one that takes it back."""

from collections.abc import Callable, Iterator
from difflib import get_close_matches

from msgspec.structs import replace

from tolerate.checks.colocated_replicas import Terms, has_replicas, replicas_by_domain
from tolerate.cluster.state import ClusterState
from tolerate.kube.base import Ref
from tolerate.kube.controllers import ReplicaSet
from tolerate.kube.errors import InputError
from tolerate.kube.nodes import HOSTNAME
from tolerate.kube.pods import Affinity, Pod, PodAffinity, PodAffinityTerm, WeightedTerm
from tolerate.kube.selectors import LabelSelector
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.taints import LABEL_KEY
from tolerate.kube.workloads import Workload
from tolerate.plan.steps import StepMaker
from tolerate.results.plans import Plan, Replanner, Step
from tolerate.results.record import Record, RecordError, Spread, read_record
from tolerate.scheduler.admission import replacement
from tolerate.scheduler.nodeindex import union
from tolerate.scheduler.rollouts import rolls_on_change
from tolerate.simulate.placement import Placement

# The most that Kubernetes allows.
WEIGHT = 100


def domain_noun(key: str) -> str:
    return "node" if key == HOSTNAME else key.rpartition("/")[2]


def plan_spread(snapshot: Snapshot, ref: Ref, key: str) -> Plan:
    _require_label(snapshot, key)

    def spread(maker: StepMaker, workload: Workload, record: Record, restart: bool) -> Step:
        return _spread(maker, workload, record, key, restart)

    return _plan(snapshot, ref, f"Keeps the replicas of {ref} apart by {key}.", spread)


def plan_unspread(snapshot: Snapshot, ref: Ref) -> Plan:
    scope = f"Restores the affinity that {ref} had before it was spread."
    return _plan(snapshot, ref, scope, lambda maker, workload, record, _: _unspread(maker, workload, record))


def _plan(snapshot: Snapshot, ref: Ref, scope: str, make: Callable[[StepMaker, Workload, Record, bool], Step]) -> Plan:
    _require_replicas(snapshot.workloads[ref])

    def step_in(current: Snapshot, restart: bool) -> Step:
        maker, workload = StepMaker(ClusterState(current)), current.workloads[ref]
        try:
            return make(maker, workload, read_record(workload.metadata), restart)
        except RecordError as error:
            return maker.bare(workload, "failed", str(error))

    def replanner(fresh: Snapshot) -> Replanner:
        def replan(old: Step) -> Step:
            step = step_in(fresh, bool(old.change.restarts))
            # No more pods are evicted than were agreed to.
            return step if step.edit else step.saying(restarts=min(step.change.restarts, old.change.restarts))

        return replan

    return Plan(snapshot, (step_in(snapshot, True),), replanner, (scope,), unseen=tuple(snapshot.unseen))


def _spread(maker: StepMaker, workload: Workload, record: Record, key: str, restart: bool) -> Step:
    terms, noun = Terms(maker.snapshot), domain_noun(key)
    before = workload.template.spec.affinity
    after = spread_affinity(terms, workload, before, key)
    if after == before:
        surplus = list(moves(maker.snapshot, workload, key)) if restart else []
        if not surplus:
            return maker.nothing_to_do(workload, "already has the anti-affinity")
        together = f"it has the anti-affinity already, but replicas share a {noun}"
        if hazard := maker.restarts.eviction_hazard(workload, surplus[0]):
            return maker.bare(workload, "failed", f"{together}; moving one would {hazard.text}")
        return maker.bare(workload, "planned", f"{together}; evicts {_in_turn(len(surplus))}").saying(
            restarts=len(surplus)
        )
    opening = "replaces its podAffinity to its own pods with" if terms.slips(workload, before) else "adds"
    record = replace(record, spread=Spread(after, _restored(before, record.spread)))
    step = maker.editing(workload, f"{opening} anti-affinity by {noun}", "affinity", after, record, restart=restart)
    if most := most_evictions(step):
        # The old pods are still there while the new ones are placed, and can make them land together.
        step = step.adding(f"if replicas still share a {noun} after the rollout, evicts {_in_turn(most)}")
    return maker.with_lifetime(step, "affinity")


def most_evictions(step: Step) -> int:
    """What whoever agrees to this step of `spread` agrees to, beyond its rollout."""
    return max(step.change.restarts - 1, 0) if step.edit else step.change.restarts


def _in_turn(most: int) -> str:
    return "1 pod" if most == 1 else f"up to {most} pods, one at a time"


def _unspread(maker: StepMaker, workload: Workload, record: Record) -> Step:
    if record.spread is None:
        return maker.nothing_to_do(workload, "spread has not changed its affinity")
    current = workload.template.spec.affinity
    gone = _restored(current, record.spread) == current
    reason = "the anti-affinity is gone already; removes the record" if gone else "restores its old affinity"
    return maker.editing(workload, reason, "affinity", _restored(current, record.spread), replace(record, spread=None))


def spread_affinity(terms: Terms, workload: Workload, old: Affinity | None, key: str) -> Affinity:
    """`old` without any affinity to the workload's own pods, and with anti-affinity to them."""
    new = old or Affinity()
    if (slips := terms.slips(workload, old)) and (drawn := new.pod_affinity):
        rest = PodAffinity(
            tuple(term for term in drawn.required if term not in slips),
            tuple(each for each in drawn.preferred if each.pod_affinity_term not in slips),
        )
        new = replace(new, pod_affinity=_unless_empty(rest))
    apart = new.pod_anti_affinity or PodAffinity()
    strong = [*apart.required, *(each.pod_affinity_term for each in apart.preferred if each.weight == WEIGHT)]
    ours = PodAffinityTerm(_own_selector(workload), topology_key=key)
    if ours in strong or any(term.topology_key == key and terms.selects_itself(workload, term) for term in strong):
        return new
    return replace(new, pod_anti_affinity=replace(apart, preferred=(*apart.preferred, WeightedTerm(WEIGHT, ours))))


def _restored(current: Affinity | None, spread: Spread | None) -> Affinity | None:
    """`current` without what `spread` did to it. What its owner has changed since then stays."""
    if spread is None or current is None:
        return current
    if current == spread.after:
        return spread.before
    before = spread.before or Affinity()
    if current.pod_affinity == spread.after.pod_affinity:
        current = replace(current, pod_affinity=before.pod_affinity)
    if apart := current.pod_anti_affinity:
        ours = [each for each in _preferred_apart(spread.after) if each not in _preferred_apart(before)]
        rest = replace(apart, preferred=tuple(each for each in apart.preferred if each not in ours))
        current = replace(current, pod_anti_affinity=_unless_empty(rest))
    return None if current == Affinity() else current


def follows_template(workload: Workload) -> bool:
    """False where its replacements may come from an older template, or it was told to leave its pods be."""
    controller = workload.controller
    assert controller
    return isinstance(controller, ReplicaSet) or (rolls_on_change(controller) and not controller.partition)


def moves(snapshot: Snapshot, workload: Workload, key: str) -> Iterator[Pod]:
    """The pods that share a domain, and whose replacements each fit in a domain that has no replica."""
    placed = replicas_by_domain(snapshot, workload, key)
    surplus = [pod for pods in sorted(placed.values(), key=len, reverse=True) for pod in pods[1:]]
    if not surplus or not follows_template(workload) or not all(pod.ready for pod in workload.pods):
        return
    placement = Placement.as_it_stands(ClusterState(snapshot))
    index = placement.index
    hosts = index.named(pod.spec.node_name for pod in workload.pods)
    vacant = union(nodes for nodes in index.domains(key).values() if not nodes & hosts)
    for pod in surplus:
        position = placement.move(pod, replacement(snapshot, workload, pod, workload.template), vacant)
        if position is not None:
            vacant &= ~index.domains(key)[index.nodes[position].labels[key]]
            yield pod


def _own_selector(workload: Workload) -> LabelSelector:
    assert workload.controller
    return workload.controller.spec.selector or LabelSelector(workload.template.metadata.labels)


def _preferred_apart(affinity: Affinity) -> tuple[WeightedTerm, ...]:
    return affinity.pod_anti_affinity.preferred if affinity.pod_anti_affinity else ()


def _unless_empty(terms: PodAffinity) -> PodAffinity | None:
    return None if terms == PodAffinity() else terms


def _require_replicas(workload: Workload) -> None:
    if workload.is_daemon_set:
        raise InputError(f"{workload.ref} already runs one pod on each of its nodes, so there is nothing to spread.")
    if not has_replicas(workload):
        raise InputError(f"{workload.ref} cannot be spread: name a Deployment, StatefulSet or ReplicaSet.")
    if not _own_selector(workload).requirements:
        raise InputError(f"{workload.ref} has no selector and no pod labels, so its replicas cannot be told apart.")


def _require_label(snapshot: Snapshot, key: str) -> None:
    """Anti-affinity by a label that no node has is accepted, and does nothing."""
    if not LABEL_KEY.fullmatch(key):
        raise InputError(f"{key!r} is not a label key: --across takes one such as topology.kubernetes.io/zone.")
    known = sorted({label for node in snapshot.nodes for label in node.labels})
    if snapshot.nodes and key not in known:
        near = [label for label in reversed(known) if label.endswith(f"/{key}")] or get_close_matches(key, known, 1)
        raise InputError(f"No node has the label {key}" + (f"; did you mean {near[0]}?" if near else "."))
