"""Where a workload's replicas are, as `spread` reports it."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import asdict

from tolerate.checks.colocated_replicas import replicas_by_domain, spread_command
from tolerate.kube.nodes import HOSTNAME
from tolerate.kube.pods import Pod
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.wording import count, some
from tolerate.kube.workloads import Workload
from tolerate.plan.spread import domain_noun, follows_template, moves
from tolerate.results.commands import why_command
from tolerate.results.findings import Finding, Remedy, Value
from tolerate.results.plans import ChangeReport


class Replica(Value, frozen=True):
    pod: str
    node: str | None
    # Its node's value of the label that it is spread across.
    domain: str | None


class SpreadReport(ChangeReport, frozen=True, kw_only=True):
    across: str
    replicas: tuple[Replica, ...]


def with_placement(
    report: ChangeReport,
    snapshot: Snapshot,
    workload: Workload,
    key: str,
    *,
    judge: bool,
    obstacle: str | None = None,
) -> SpreadReport:
    """With `judge`, replicas that are still together are a finding, and `obstacle` says what stopped their move."""
    placed = replicas_by_domain(snapshot, workload, key)
    domains = {pod.name: domain for domain, pods in placed.items() for pod in pods}
    replicas = tuple(Replica(pod.name, pod.spec.node_name or None, domains.get(pod.name)) for pod in workload.pods)
    fields = asdict(report)
    if placed:
        fields["scope"] += (_whereabouts(placed, key, len(replicas) - len(domains)),)
    if judge:
        fields["findings"] += tuple(_still_together(snapshot, workload, placed, key, obstacle))
    return SpreadReport(**fields, across=key, replicas=replicas)


def _whereabouts(placed: Mapping[str, Sequence[Pod]], key: str, elsewhere: int) -> str:
    shares = [f"{len(pods)} {'on' if key == HOSTNAME else 'in'} {domain}" for domain, pods in placed.items()]
    shares += [f"{elsewhere} with no {domain_noun(key)}"] if elsewhere else []
    return f"Replicas now: {some(shares, 12)}."


def _still_together(
    snapshot: Snapshot, workload: Workload, placed: Mapping[str, Sequence[Pod]], key: str, obstacle: str | None
) -> Iterator[Finding]:
    total, noun, ref = sum(map(len, placed.values())), domain_noun(key), str(workload.ref)
    if total == len(placed):
        return
    movable = obstacle or next(moves(snapshot, workload, key), None)
    if movable:
        cause = obstacle or f"no pod was moved, though another {noun} has room"
        remedy = Remedy("spread", ref, "Run this again to move them.", spread_command(workload.ref, key))
    elif not follows_template(workload):
        cause = "its rollouts are paused, partitioned or left to you, so its pods were not replaced"
        remedy = Remedy("review", ref, "Let its pods be replaced from the new template, then run this again.")
    elif not all(pod.ready for pod in workload.pods):
        cause = "none is moved while another is not ready"
        remedy = Remedy("review", ref, "Once they are all ready, run this again.", why_command(ref))
    else:
        cause = f"no other {noun} is known to take one"
        remedy = Remedy("add-capacity", ref, f"To part them further, add a {noun} that fits and run this again.")
    yield Finding(
        code="replicas-still-together",
        severity="warning" if movable or len(placed) == 1 else "info",
        subject=ref,
        message=f"Its {count(total, 'replica')} share {count(len(placed), noun)}: {cause}.",
        remedy=remedy,
    )
