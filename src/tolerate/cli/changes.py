"""What the commands that change a cluster share: plan, ask, apply."""

import sys
from dataclasses import dataclass, field, replace
from threading import Event
from typing import NoReturn

import click

from tolerate.cli.options import group, seconds
from tolerate.cli.output import Output, say, write
from tolerate.cli.progress import progress
from tolerate.cli.signals import stopping_on_signals
from tolerate.cli.source import Source
from tolerate.kube.controllers import DaemonSet, Deployment, PodDisruptionBudget, ReplicaSet, StatefulSet
from tolerate.kube.errors import InputError, NoAnswerError, TolerateError
from tolerate.kube.kinds import IMPACT_KINDS, Kinds
from tolerate.kube.nodes import Node
from tolerate.kube.pods import Pod
from tolerate.kube.snapshot import Snapshot
from tolerate.plan.steps import Choice
from tolerate.report.changes import render_changes
from tolerate.report.text import harmless
from tolerate.results.plans import ChangeReport, Plan, Step

# Without these there is no telling which pods belong to which template, or where they run.
_ESSENTIAL: Kinds = (Node, Pod, DaemonSet, Deployment, StatefulSet, ReplicaSet)


@dataclass
class Changing:
    dry_run: bool
    yes: bool
    no_wait: bool
    timeout: float
    # Set by the first Ctrl-C, SIGTERM or SIGHUP.
    stop: Event = field(default_factory=Event)
    _kinds: Kinds = IMPACT_KINDS

    def read(self, source: Source, kinds: Kinds = IMPACT_KINDS, *, may_roll: bool = False) -> Snapshot:
        source.writes = not self.dry_run
        self._kinds = (*kinds, PodDisruptionBudget) if may_roll else kinds
        source.look_up_name()
        return self.read_again(source)

    def read_again(self, source: Source) -> Snapshot:
        snapshot = source.read(self._kinds)
        for kind in _ESSENTIAL:
            if kind in snapshot.unread:
                raise NoAnswerError(
                    f"Nothing was changed, since {kind.PLURAL} could not be read: {snapshot.unread[kind]}"
                )
        return snapshot

    def confirm(self, plan: Plan, source: Source, output: Output) -> Plan:
        """Returns only if there is a plan to apply. From then on, a signal sets `stop`."""
        plan = replace(plan, source=source.name)
        if self.dry_run or not plan.pending:
            output.finish(plan.report(), render_changes, source)
        if source.files or not self.yes:
            self._ask(plan, source, output)
            # Any time may have passed at the prompt.
            plan = plan.rechecked(self.read_again(source))
        announcement = "Stopping once the workloads under way are done. Interrupt again to stop at once."
        click.get_current_context().with_resource(stopping_on_signals(self.stop, lambda: say(announcement)))
        return plan

    def _ask(self, plan: Plan, source: Source, output: Output) -> None:
        if source.files or not sys.stdin.isatty():
            output.show(plan.report(), render_changes, source)
            if source.files:
                raise InputError("Files are never changed. Add --dry-run for the plan alone, or leave out -f.")
            raise InputError("Nothing was changed, as there is no terminal to ask at. Add --yes to apply this plan.")
        progress.end()
        if write(render_changes(plan.report()), err=True):
            raise InputError("Nothing was changed, as the plan could not be shown.")
        if not click.confirm(f"\nThis changes {harmless(plan.source)}.\nApply this plan?", err=True):
            raise TolerateError("Nothing was changed.")

    def apply(self, plan: Plan, source: Source) -> list[Step]:
        from tolerate.apply.plan import Applier, Options

        options = Options(self.timeout, not self.no_wait, self.stop, say, lambda: source.read(self._kinds))
        with progress.step("applying the plan"):
            return Applier(source.api, plan, options).run()

    def finish(self, report: ChangeReport, source: Source, output: Output) -> NoReturn:
        """For a plan that was applied. Its report cannot be had again, so it is kept wherever it can be."""
        output.finish(report, render_changes, source, irreplaceable=True)


@dataclass(frozen=True)
class Named:
    only: tuple[str, ...]
    exclude: tuple[str, ...]

    def choice(self, source: Source, snapshot: Snapshot) -> Choice:
        only, exclude = (
            {ref for text in texts for ref in source.find_all(text, snapshot)} for texts in (self.only, self.exclude)
        )
        return Choice(only, exclude, source.namespace)


changing_options = group(
    "changing",
    Changing,
    dry_run=click.option("--dry-run", is_flag=True, help="Print the plan and change nothing."),
    yes=click.option("-y", "--yes", is_flag=True, help="Apply the plan without asking."),
    no_wait=click.option("--no-wait", is_flag=True, help="Do not wait for the pods that it starts."),
    timeout=click.option(
        "--timeout",
        type=seconds,
        default="300",
        metavar="SECONDS",
        help="How long to wait for them. [default: 300]",
    ),
)
named_options = group(
    "named",
    Named,
    only=click.option("--only", multiple=True, metavar="REF", help="Change exactly these. Takes a pattern."),
    exclude=click.option("--exclude", multiple=True, metavar="REF", help="Leave these out. Takes a pattern."),
)
in_place_option = click.option(
    "--in-place/--restart",
    default=True,
    help="Restart no pod, or roll the workloads where that is shown to do no harm. [default: in place]",
)
