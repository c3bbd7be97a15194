"""What a lock would break. It comes with any job, so an idle cluster is no safer than a busy one."""

from collections.abc import Iterator

from msgspec.structs import replace

from tolerate.checks.impact import ImpactFindings
from tolerate.checks.registry import On, check
from tolerate.platforms.locks import LOCKS, platform_of
from tolerate.results.findings import Finding, Remedy
from tolerate.simulate.change import change_for
from tolerate.simulate.simulation import Simulation, simulate


@check("exposed-to-lock", on=On.NO_CHANGE, rank=10)
def lock_exposure(state: Simulation) -> Iterator[Finding]:
    for taint, lock in LOCKS.items():
        if not state.lockable[taint] and taint not in state.index.taints:
            continue
        locked = simulate(state.before, change_for(state.snapshot, [taint]))
        describe = ImpactFindings(locked)
        for workload in state.by_stage(filter(locked.is_system, state.snapshot.workloads.values())):
            for finding in describe.of(locked.impacts[workload.ref]):
                if finding.severity == "error":
                    opening = f"When {lock.job}s lock {platform_of(lock)}'s compute nodes with {taint}"
                    remedy = Remedy("tolerate", finding.subject, "Tolerate the lock.", locked.change.command("fix"))
                    yield replace(
                        finding, code="exposed-to-lock", message=f"{opening}: {finding.message}", remedy=remedy
                    )
