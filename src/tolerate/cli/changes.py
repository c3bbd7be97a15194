"""What the commands that change a cluster share: plan, ask, apply."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from threading import Event

import click

from tolerate.analysis.planning.steps import Choice
from tolerate.cli.options import group, seconds
from tolerate.cli.output import Output, say
from tolerate.cli.progress import progress
from tolerate.cli.source import Source
from tolerate.model.controllers import DaemonSet, Deployment, ReplicaSet, StatefulSet
from tolerate.model.errors import InputError, NoAnswerError, TolerateError
from tolerate.model.kinds import IMPACT_KINDS, Kinds
from tolerate.model.nodes import Node
from tolerate.model.plans import Plan, Step
from tolerate.model.pods import Pod
from tolerate.model.snapshot import Snapshot
from tolerate.report.changes import render_changes

# Without these there is no telling whether a rollout is safe.
_ESSENTIAL: Kinds = (Node, Pod, DaemonSet, Deployment, StatefulSet, ReplicaSet)


@dataclass(frozen=True)
class Changing:
    dry_run: bool
    yes: bool
    no_wait: bool
    timeout: float
    # Set by the first Ctrl-C.
    stop: Event = field(default_factory=Event)

    def read(self, source: Source) -> Snapshot:
        source.writes = not self.dry_run
        snapshot = source.read(IMPACT_KINDS)
        for kind in _ESSENTIAL:
            if kind in snapshot.unread:
                raise NoAnswerError(
                    f"Nothing was changed, since {kind.PLURAL} could not be read: {snapshot.unread[kind]}"
                )
        return snapshot

    def confirm(self, plan: Plan, source: Source, output: Output) -> None:
        """Returns only if the plan is to be applied. From then on, Ctrl-C sets `stop`."""
        if self.dry_run or not plan.pending:
            output.finish(plan.report(), render_changes, source)
        if source.files or not self.yes:
            self._ask(plan, source, output)
        click.get_current_context().with_resource(_stopping_on_signals(self.stop))

    def _ask(self, plan: Plan, source: Source, output: Output) -> None:
        if source.files or not sys.stdin.isatty():
            output.show(plan.report(), render_changes, source)
            if source.files:
                raise InputError("Files are never changed. Add --dry-run for the plan alone, or leave out -f.")
            raise InputError("Nothing was changed, as there is no terminal to ask at. Add --yes to apply this plan.")
        progress.end()
        click.echo(render_changes(plan.report()), err=True)
        if not click.confirm("\nApply this plan?", err=True):
            raise TolerateError("Nothing was changed.")

    def apply(self, plan: Plan, source: Source) -> list[Step]:
        from tolerate.apply.plan import Applier

        applier = Applier(source.api, plan, say)
        applier.stop = self.stop
        with progress.step("applying the plan"):
            return applier.run(None if self.no_wait else self.timeout)


@contextmanager
def _stopping_on_signals(stop: Event) -> Iterator[None]:
    """The first Ctrl-C lets each workload under way reach a whole state. The second ends the program."""

    def handle(number: int, _frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        stop.set()
        say("Stopping once the workloads under way are done. Interrupt again to stop at once.")

    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@dataclass(frozen=True)
class Named:
    only: tuple[str, ...]
    exclude: tuple[str, ...]

    def choice(self, source: Source, snapshot: Snapshot) -> Choice:
        only, exclude = (
            {source.find(text, snapshot.workloads) for text in texts} for texts in (self.only, self.exclude)
        )
        return Choice(only, exclude, source.namespace)


changing_options = group(
    "changing",
    Changing,
    dry_run=click.option("--dry-run", is_flag=True, help="Print the plan and change nothing."),
    yes=click.option("-y", "--yes", is_flag=True, help="Apply the plan without asking."),
    no_wait=click.option("--no-wait", is_flag=True, help="Do not wait for the rollouts."),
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
    only=click.option("--only", multiple=True, metavar="REF", help="Change exactly the workloads named."),
    exclude=click.option("--exclude", multiple=True, metavar="REF", help="Leave this workload out."),
)
in_place_option = click.option("--in-place", is_flag=True, help="Change every workload with no pod restarted.")
