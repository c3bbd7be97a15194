"""Start-up taints that nothing on a new node will remove."""

from collections.abc import Iterator

from tolerate.analysis.forecast import Forecast
from tolerate.analysis.impact_remedies import tolerate_remedy
from tolerate.analysis.roles import POD_NETWORK
from tolerate.analysis.tolerations import is_start_up
from tolerate.model.findings import Finding, Remedy, Severity
from tolerate.model.pools import Pool
from tolerate.model.taints import PREFER_NO_SCHEDULE, Taint
from tolerate.model.wording import some
from tolerate.model.workloads import Workload
from tolerate.rules.admission import daemon_spec
from tolerate.rules.matching import first_match


def stuck_start_up_taints(forecast: Forecast) -> Iterator[Finding]:
    for pool in forecast.scenario.pools:
        nodes = forecast.index.of_pool(pool)
        daemons = [
            fate
            for fate in forecast.fates.values()
            if fate.workload.is_daemon_set and forecast.index.selected(daemon_spec(fate.workload)) & nodes
        ]
        network = [fate.workload for fate in daemons if fate.role is POD_NETWORK]
        for taint in pool.start_up_taints:
            if taint.effect != PREFER_NO_SCHEDULE:
                yield from _judge(pool, taint, [fate.workload for fate in daemons], network)


def _judge(pool: Pool, taint: Taint, daemons: list[Workload], network: list[Workload]) -> Iterator[Finding]:
    removers = [daemon for daemon in daemons if _removes(daemon, taint)]
    if not removers:
        # An agent that tolerates everything could be the remover of a taint that is not a well-known one.
        maybe = not is_start_up(taint) and any(not _barring(daemon, [taint]) for daemon in daemons)
        cause = "no DaemonSet there is known to remove it" if maybe else "no DaemonSet there removes it"
        remedy = Remedy("change-pool", pool.ref, "Install the agent that removes it, or take it out of the pool.")
        yield _finding(pool, taint, "warning" if maybe else "error", cause, remedy)
        return
    # The remover has to get past the taint, and unless it is on the host's network, so does the pod network.
    needs_network = not any(remover.template.spec.host_network for remover in removers)
    for needed, part in ((removers, "removes it"), (network if needs_network else [], "its remover needs")):
        barring = [_barring(daemon, [*pool.taints, taint]) for daemon in needed]
        if barring and all(barring):
            cause = f"{needed[0].ref}, which {part}, does not tolerate {some(barring[0])}"
            yield _finding(pool, taint, "error", cause, tolerate_remedy(str(needed[0].ref), barring[0]))


def _removes(daemon: Workload, taint: Taint) -> bool:
    """A well-known taint is named after its agent; the agent of any other at least names it in a toleration."""
    spec = daemon.template.spec
    if not is_start_up(taint):
        return any(toleration.key == taint.key for toleration in spec.tolerations)
    words = taint.key.partition("/")[0].split(".")
    product = next((word for word in words if word not in ("node", "cni")), words[0])
    return any(product in name for name in (daemon.ref.name, *(container.image for container in spec.containers)))


def _barring(daemon: Workload, taints: list[Taint]) -> list[Taint]:
    tolerations = daemon_spec(daemon).tolerations
    return [taint for taint in taints if taint.effect != PREFER_NO_SCHEDULE and not first_match(tolerations, taint)]


def _finding(pool: Pool, taint: Taint, severity: Severity, cause: str, remedy: Remedy) -> Finding:
    return Finding(
        code="start-up-taint-will-stay",
        severity=severity,
        subject=pool.ref,
        message=f"Its nodes start with {taint}, and {cause}. Until it goes, no ordinary pod runs there.",
        remedy=remedy,
    )
