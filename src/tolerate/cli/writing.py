"""The flags and the prompt of the commands that change a cluster."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from threading import Event
from typing import NoReturn

import click

from tolerate.api.changes import PlannedChange, Purpose, apply
from tolerate.cli.options import Command, Decorator, group, seconds
from tolerate.cli.output import Output, say, stopping_on_signals, write
from tolerate.cli.progress import progress
from tolerate.kube.errors import InputError, TolerateError
from tolerate.kube.taints import Taint
from tolerate.report.changes import render_changes
from tolerate.report.text import harmless

_FORMATS = ("kustomize", "helm", "eks-addon", "server-side", "pulumi", "terraform", "policy", "auto")


@dataclass(frozen=True)
class WriteFlags:
    dry_run: bool
    yes: bool
    no_wait: bool
    timeout: float
    export: str | None = None
    folder: str | None = None

    def __post_init__(self) -> None:
        if self.export and not self.folder:
            raise InputError("--export needs a folder to write to: add --dir DIR.")
        if self.folder and not self.export:
            raise InputError(f"--dir is for --export: add --export with one of {', '.join(_FORMATS)}.")

    @property
    def purpose(self) -> Purpose:
        if self.export or self.dry_run:
            return Purpose.EXPORT if self.export else Purpose.DRY_RUN
        return Purpose.APPLY_AT_ONCE if self.yes else Purpose.REVIEW

    def finish(self, change: PlannedChange, output: Output, taints: Sequence[Taint] = (), across: str = "") -> NoReturn:
        """Export the plan, print it, or ask and apply it. `taints` and `across` are for an export."""
        if self.export and self.folder:
            from tolerate.api.export import export

            report = export(change, self.export, self.folder, taints=taints, across=across, write=not self.dry_run)
            output.finish(report, render_changes)
        if self.dry_run or not change.plan.pending:
            output.finish(change.report(), render_changes)
        if change.source.files:
            output.show(change.report(), render_changes)
        elif not self.yes:
            _ask(change, output)
            # Any time may have passed at the prompt.
            change.recheck()
        stop = Event()
        announcement = "Stopping once the workloads under way are done. Interrupt again to stop at once."
        click.get_current_context().with_resource(stopping_on_signals(stop, lambda: say(announcement)))
        result = apply(change, wait=not self.no_wait, timeout=self.timeout, stop=stop, recheck=False)
        # This report cannot be had again, so it is kept wherever it can be.
        output.finish(result, render_changes, irreplaceable=True)


def _ask(change: PlannedChange, output: Output) -> None:
    report = change.report()
    if not sys.stdin.isatty():
        output.show(report, render_changes)
        raise InputError("Nothing was changed, as there is no terminal to ask at. Add --yes to apply this plan.")
    progress.end()
    if write(render_changes(report, output.form == "wide"), err=True):
        raise InputError("Nothing was changed, as the plan could not be shown.")
    if not click.confirm(f"\nThis changes {harmless(report.source)}.\nApply this plan?", err=True):
        raise TolerateError("Nothing was changed.")


_WRITE_FLAGS: dict[str, Decorator] = {
    "dry_run": click.option("--dry-run", is_flag=True, help="Print the plan and change nothing."),
    "yes": click.option("-y", "--yes", is_flag=True, help="Apply the plan without asking."),
    "no_wait": click.option("--no-wait", is_flag=True, help="Do not wait for the pods that it starts."),
    "timeout": click.option(
        "--timeout", type=seconds, default="300", metavar="SECONDS", help="How long to wait for them. [default: 300]"
    ),
}
write_options = group("flags", WriteFlags, **_WRITE_FLAGS)
write_or_export_options = group(
    "flags",
    WriteFlags,
    export=click.option(
        "--export",
        type=click.Choice(_FORMATS),
        metavar="FORMAT",
        help=f"Write the change as files for the workloads' owners, and change nothing: {', '.join(_FORMATS)}.",
    ),
    folder=click.option("--dir", "folder", type=click.Path(file_okay=False), metavar="DIR", help="Where to write."),
    **_WRITE_FLAGS,
)


def workload_options(command: Command) -> Command:
    """Which workloads change, and how: the arguments `only`, `exclude` and `restart`."""
    only = click.option("--only", multiple=True, metavar="REF", help="Change exactly these. Takes a pattern.")
    exclude = click.option("--exclude", multiple=True, metavar="REF", help="Leave these out. Takes a pattern.")
    how = "Roll the workloads where that is shown to do no harm, or restart no pod. [default: in place]"
    return only(exclude(click.option("--restart/--in-place", help=how)(command)))
