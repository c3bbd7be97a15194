"""`check`: what a change to the nodes will break; with no change, what is at risk now."""

from tolerate.api.next_command import next_command
from tolerate.checks.drain_blockers import drain_result
from tolerate.checks.lost_domains import domain_results
from tolerate.checks.pool_capacity import pool_results
from tolerate.checks.registry import run
from tolerate.cluster.state import ClusterState, Inspector
from tolerate.kube.errors import InputError
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.wording import count, some
from tolerate.plan.fix import would_change
from tolerate.results.findings import Finding
from tolerate.results.impacts import CheckReport
from tolerate.simulate.change import NodeChange
from tolerate.simulate.impact import WorkloadImpact
from tolerate.simulate.simulation import Simulation, simulate
from tolerate.simulate.usage import capacity_results

_BLOCKING = ("budget-blocks-drain", "drain-blocked")


def check(
    snapshot: Snapshot, change: NodeChange | None = None, namespace: str | None = None, inspect: Inspector | None = None
) -> CheckReport:
    if not (snapshot.workloads or snapshot.taken or snapshot.unreadable):
        raise InputError("The input holds no workloads or pods, so there is nothing to check.")
    after = simulate(ClusterState(snapshot, namespace, inspect), change)
    findings = run(after)
    impacts = [impact for ref, impact in after.impacts.items() if after.is_reported(ref)]
    is_audit = after.change.is_empty
    return CheckReport(
        verdict=_audit_verdict(after, findings) if is_audit else _verdict(after, impacts, findings),
        scope=(_audit_scope(snapshot, len(impacts)),) if is_audit else after.change.scope,
        unseen=after.unseen,
        findings=findings,
        workloads=tuple(impact.reported(after.index) for impact in impacts),
        next_command=_next_command(after, impacts, findings),
        drain=drain_result(after),
        pools=tuple(pool_results(after).values()),
        domains=domain_results(after),
        capacity=capacity_results(after, domain_results(after)),
    )


def _next_command(after: Simulation, impacts: list[WorkloadImpact], findings: tuple[Finding, ...]) -> str | None:
    # `fix --add` tolerates a pool's lasting taints, and leaves its startup taints alone.
    intolerant = (f.code for f in findings if f.severity == "error" and f.remedy.action == "tolerate")
    for_pool = after.change.new_pools and not after.change.taints and set(intolerant) - {"start-up-taint-will-stay"}
    if for_pool or any(would_change(after, impact) for impact in impacts):
        return after.change.command("fix", *(("-n", after.namespace) if after.namespace else ()))
    unproven = [finding for finding in findings if finding.code == "architecture-unproven"]
    return next_command(after, findings, after.namespace) or next_command(after, unproven, after.namespace)


def _verdict(after: Simulation, impacts: list[WorkloadImpact], findings: tuple[Finding, ...]) -> str:
    """Only a report with nothing unseen, no pod lost and no moment without a ready pod says "Safe"."""
    title = after.change.title
    failing = {finding.subject for finding in findings if finding.severity == "error"}
    applications = [impact for impact in impacts if not after.is_system(impact.workload)]
    system = sum(str(each.workload.ref) in failing for each in impacts if after.is_system(each.workload))
    hurt = sum(impact.is_harmed for impact in applications)
    evicted = sum(len(impact.evictions) for impact in impacts)
    preempted = sum(len(impact.preempted) for impact in impacts)
    more = f", and preempts {preempted:,}" if preempted else ""
    tail = f" It evicts {count(evicted, 'pod')}{more}." if evicted and not after.change.losses else ""
    victims = [count(number, noun) for number, noun in ((system, "system workload"), (hurt, "application")) if number]
    if after.change.losses and (dark := sum(bool(each.down or each.degraded) for each in domain_results(after))):
        total = count(len(after.change.losses), after.change.domain)
        return f"Not safe: {dark:,} of {total} cannot be lost without breaking a workload; {some(victims)} in all."
    if failing:
        harms = ["does not finish"] if any(each.code in _BLOCKING for each in findings) else []
        harms += [f"breaks {some(victims)}"] if victims else []
        harm = ", and ".join(harms) or f"runs into {count(len(failing), 'problem')}"
        return f"Not safe: {title} {harm}.{tail}"
    if after.unseen:
        return f"No full answer: nothing seen says that {title} breaks a system workload, but not all was seen.{tail}"
    if elsewhere := after.harm_elsewhere:
        return f"In {after.namespace}, {title} breaks {count(hurt, 'application') if hurt else 'nothing'}. {elsewhere}"
    if hurt:
        return f"System workloads survive {title}, but it breaks {victims[0]}.{tail}"
    if any(finding.code == "tight-fit" for finding in findings):
        return f"Tight fit: whether every workload survives {title} is up to the scheduler's choices.{tail}"
    if gaps := sum(impact.has_gap for impact in impacts):
        return f"Every workload comes back after {title}, but {gaps:,} will have no ready pod for a time.{tail}"
    if exposed := sum(not impact.judged and impact.evicted_after is not None for impact in applications):
        return f"System workloads survive {title}, but it would evict {count(exposed, 'application')}."
    if warnings := sum(finding.severity == "warning" for finding in findings):
        return f"System workloads survive {title}, with {count(warnings, 'warning')}.{tail}"
    scope = f" in {after.namespace}" if after.namespace else ""
    return f"Safe: every workload{scope} survives {title}.{tail}"


def _audit_verdict(after: Simulation, findings: tuple[Finding, ...]) -> str:
    errors, warnings = (sum(each.severity == severity for each in findings) for severity in ("error", "warning"))
    if errors:
        return f"At risk: {count(errors, 'error')} and {count(warnings, 'warning')}."
    if after.unseen:
        return "No full answer: nothing seen is an error, but not all was seen."
    return f"No error, and {count(warnings, 'warning')}." if warnings else "Nothing is at risk."


def _audit_scope(snapshot: Snapshot, workloads: int) -> str:
    if not snapshot.nodes:
        return f"{count(workloads, 'workload')}, judged by tolerations alone, as no nodes were read."
    nodes = count(len(snapshot.nodes), "node")
    return f"{count(workloads, 'workload')} on {nodes}, with the taints that they have now."
