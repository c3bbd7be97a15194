"""Start-up taints that nothing on a new node will remove."""

from collections.abc import Iterator

from tolerate.analysis.impact.fate import Fate
from tolerate.analysis.impact.forecast import Forecast
from tolerate.analysis.impact.remedies import tolerate_remedy
from tolerate.analysis.namesakes import may_remove
from tolerate.analysis.roles import CRITICAL, NODE_AGENT, POD_NETWORK, SIBLING
from tolerate.analysis.tolerations import is_start_up, is_transient
from tolerate.model.findings import Finding, Remedy, Severity
from tolerate.model.pools import Pool
from tolerate.model.taints import PREFER_NO_SCHEDULE, Taint
from tolerate.model.wording import some
from tolerate.model.workloads import Workload
from tolerate.rules.admission import daemon_spec
from tolerate.rules.matching import barring


def stuck_start_up_taints(forecast: Forecast) -> Iterator[Finding]:
    index = forecast.index
    daemons = [fate for fate in forecast.fates.values() if fate.workload.is_daemon_set]
    for pool in forecast.scenario.pools:
        there = [fate for fate in daemons if index.selected(daemon_spec(fate.workload)) & index.of_pool(pool)]
        for taint in filter(_needs_an_agent, pool.start_up_taints):
            if removers := [fate.workload for fate in there if may_remove(fate.workload, taint)]:
                network = [fate.workload for fate in there if fate.role is POD_NETWORK]
                yield from _kept_from_starting(pool, taint, removers, network)
            else:
                yield _without_remover(forecast, pool, taint, there)


def _needs_an_agent(taint: Taint) -> bool:
    """The control plane and Karpenter remove their own taints."""
    return taint.effect != PREFER_NO_SCHEDULE and (is_start_up(taint) or not is_transient(taint))


def _without_remover(forecast: Forecast, pool: Pool, taint: Taint, there: list[Fate]) -> Finding:
    related = [fate.workload for fate in forecast.fates.values() if may_remove(fate.workload, taint)]
    if elsewhere := next((workload.ref for workload in related if workload.is_daemon_set), None):
        text = "Widen its node selector or affinity, or take the taint out of the pool."
        cause = f"{elsewhere}, which removes it, does not select them"
        return _finding(pool, taint, "error", cause, Remedy("change-selector", str(elsewhere), text))
    remedy = Remedy("change-pool", pool.ref, "Install the agent that removes it, or take it out of the pool.")
    # A taint that is not a well-known one could be removed by an operator, or by an agent whose work is not known.
    agents = [fate.workload for fate in there if fate.role in (NODE_AGENT, CRITICAL, SIBLING)]
    if not is_start_up(taint) and (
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
