"""The report of an export."""

from tolerate.results.findings import Value
from tolerate.results.plans import ChangeReport


class ExportedFile(Value, frozen=True):
    path: str
    format: str
    # new, replaced or unchanged.
    state: str
    workloads: tuple[str, ...]
    how: str
    command: str | None


class ExportReport(ChangeReport, frozen=True, kw_only=True):
    files: tuple[ExportedFile, ...]
    # False under --dry-run.
    written: bool
