"""Start-up taints that nothing on a new node will remove."""

from collections.abc import Iterator

from tolerate.checks.impact_remedies import tolerate_remedy
from tolerate.checks.registry import On, check
from tolerate.kube.taints import PREFER_NO_SCHEDULE, Taint
from tolerate.kube.wording import some
from tolerate.kube.workloads import Workload
from tolerate.platforms.catalogue import has_known_remover, known_taint, needs_an_agent
from tolerate.platforms.pools import Pool
from tolerate.platforms.roles import CRITICAL, NODE_AGENT, POD_NETWORK, SIBLING
from tolerate.results.findings import Finding, Remedy, Severity
from tolerate.scheduler.admission import daemon_spec
from tolerate.scheduler.matching import barring
from tolerate.simulate.impact import WorkloadImpact
from tolerate.simulate.simulation import Simulation


@check("start-up-taint-will-stay", on=On.POOLS, rank=12)
def stuck_startup_taints(after: Simulation) -> Iterator[Finding]:
    index = after.index
    daemons = [impact for impact in after.impacts.values() if impact.workload.is_daemon_set]
    for pool in after.change.pools:
        there = [impact for impact in daemons if index.selected(daemon_spec(impact.workload)) & index.of_pool(pool.ref)]
        for taint in (each for each in pool.startup_taints if _stays_without_agent(each)):
            if removers := [impact.workload for impact in there if _removes(after, impact, taint)]:
                network = [impact.workload for impact in there if impact.role is POD_NETWORK]
                yield from _kept_from_starting(pool, taint, removers, network)
            else:
                yield _without_remover(after, pool, taint, there)


def _stays_without_agent(taint: Taint) -> bool:
    """The control plane and the autoscaler remove their own taints."""
    return taint.effect != PREFER_NO_SCHEDULE and (needs_an_agent(taint) or known_taint(taint) is None)


def _without_remover(after: Simulation, pool: Pool, taint: Taint, there: list[WorkloadImpact]) -> Finding:
    related = [impact.workload for impact in after.impacts.values() if _removes(after, impact, taint)]
    if elsewhere := next((workload.ref for workload in related if workload.is_daemon_set), None):
        text = "Widen its node selector or affinity, or take the taint out of the pool."
        cause = f"{elsewhere}, which removes it, does not select them"
        return _finding(pool, taint, "error", cause, Remedy("change-selector", str(elsewhere), text))
    remedy = Remedy("change-pool", pool.ref, "Install the agent that removes it, or take it out of the pool.")
    # A taint that is not a well-known one could be removed by an operator, or by an agent whose work is not known.
    agents = [
        impact.workload
        for impact in there
        if impact.role in (NODE_AGENT, CRITICAL, SIBLING)
        or any(component.removes for component in after.components.get(impact.workload.ref, ()))
    ]
    if not has_known_remover(taint) and (
        related or any(not barring(daemon_spec(agent).tolerations, [taint]) for agent in agents)
    ):
        return _finding(pool, taint, "warning", "no DaemonSet there is known to remove it", remedy)
    return _finding(pool, taint, "error", "no DaemonSet there removes it", remedy)


def _kept_from_starting(
    pool: Pool, taint: Taint, removers: list[Workload], network: list[Workload]
) -> Iterator[Finding]:
    """The remover has to get past the taint, and unless it is on the host's network, so does the pod network."""
    needs_network = not any(remover.template.spec.host_network for remover in removers)
    for needed, part in ((removers, "removes it"), (network if needs_network else [], "its remover needs")):
        barred = [barring(daemon_spec(daemon).tolerations, [*pool.taints, taint]) for daemon in needed]
        if barred and all(barred):
            cause = f"{needed[0].ref}, which {part}, does not tolerate {some(barred[0])}"
            yield _finding(pool, taint, "error", cause, tolerate_remedy(str(needed[0].ref), barred[0]))


def _finding(pool: Pool, taint: Taint, severity: Severity, cause: str, remedy: Remedy) -> Finding:
    return Finding(
        code="start-up-taint-will-stay",
        severity=severity,
        subject=pool.ref,
        message=f"Its nodes start with {taint}, and {cause}. Until it goes, no ordinary pod runs there.",
        remedy=remedy,
    )


def _removes(after: Simulation, impact: WorkloadImpact, taint: Taint) -> bool:
    return any(remover.ref == impact.workload.ref for remover in after.agents.removers(taint))
