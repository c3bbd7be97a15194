"""Changes that a killed run left half made."""

from collections.abc import Iterable, Iterator

from tolerate.analysis.owners import holds_ownership
from tolerate.model.findings import Finding, Remedy
from tolerate.model.record import EMPTY, Record, RecordError, is_spent, read_record
from tolerate.model.workloads import Workload


def is_half_changed(workload: Workload) -> bool:
    """A change in place has edited its template, and has not yet marked its pods as up to date."""
    record = _record(workload)
    return bool(record.frozen or record.replaced)


def is_unfinished(workload: Workload) -> bool:
    if workload.controller is None:
        return False
    return is_spent(workload.metadata) or is_half_changed(workload) or holds_ownership(workload.controller)


def unfinished_changes(workloads: Iterable[Workload]) -> Iterator[Finding]:
    for workload in filter(is_unfinished, workloads):
        frozen, ref = _record(workload).frozen, str(workload.ref)
        effect = "its rollouts are still held" if frozen else "its owner's next server-side apply may conflict"
        yield Finding(
            code="change-unfinished",
            severity="error" if frozen else "warning",
            subject=ref,
            message=f"A change by tolerate was cut short, and {effect}.",
            remedy=Remedy("finish", ref, "Run `tolerate fix` or `tolerate undo` again; either finishes it."),
        )


def _record(workload: Workload) -> Record:
    try:
        return read_record(workload.metadata) if workload.controller else EMPTY
    except RecordError:
        return EMPTY
