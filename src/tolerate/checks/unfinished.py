"""Changes that a killed run left half made."""

from collections.abc import Iterator

from tolerate.checks.registry import check
from tolerate.cluster.owners import is_unfinished, record_of
from tolerate.results.findings import Finding, Remedy
from tolerate.simulate.simulation import Simulation


@check("change-unfinished", rank=55)
def unfinished_changes(after: Simulation) -> Iterator[Finding]:
    for workload in filter(is_unfinished, after.before.snapshot.workloads.values()):
        frozen, ref = record_of(workload).frozen, str(workload.ref)
        effect = "its rollouts are still held" if frozen else "its owner's next server-side apply may conflict"
        yield Finding(
            code="change-unfinished",
            severity="error" if frozen else "warning",
            subject=ref,
            message=f"A change by tolerate was cut short, and {effect}.",
            remedy=Remedy("finish", ref, "Run `tolerate fix` or `tolerate undo` again; either finishes it."),
        )
