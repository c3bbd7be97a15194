import dataclasses
import time

import click
from msgspec.structs import asdict, replace

from tolerate.cli.changes import Changing, changing_options
from tolerate.cli.eks import EksAccess, eks_options
from tolerate.cli.exporting import Exporting, export_options
from tolerate.cli.output import Output, output_options, say
from tolerate.cli.source import Source, source_options
from tolerate.kube.errors import InputError, NoAnswerError, TolerateError
from tolerate.kube.nodes import HOSTNAME
from tolerate.plan.placement import SpreadReport, with_placement
from tolerate.plan.spread import most_evictions, plan_spread, plan_unspread
from tolerate.report.changes import render_changes
from tolerate.results.plans import Plan


@click.command("spread")
@click.argument("ref")
@click.option("--across", default=HOSTNAME, metavar="KEY", help="The node label to spread by. [default: host name]")
@click.option("--undo", is_flag=True, help="Restore the affinity that it had before.")
@changing_options
@export_options
@eks_options
@output_options
@source_options
def command(
    ref: str,
    across: str,
    undo: bool,
    changing: Changing,
    exporting: Exporting,
    eks: EksAccess,
    output: Output,
    source: Source,
) -> None:
    """Put a workload's replicas on different nodes, with preferred pod anti-affinity. Shows the plan and asks first.

    \b
    Examples:
      tolerate spread deploy/coredns -n kube-system
      tolerate spread Deployment/shop/web --across topology.kubernetes.io/zone
      tolerate spread deploy/coredns -n kube-system --export pulumi --dir infra/dns
    """
    if undo and exporting.wanted:
        raise InputError("--undo cannot be exported: take the exported file out of its owner's source.")
    if eks.wanted and not exporting.wanted:
        raise InputError("spread uses --eks only to export: add --export eks-addon --dir DIR.")
    snapshot = changing.read(source, may_roll=not undo)
    found = source.find(ref, {*snapshot.workloads, *snapshot.unreadable})
    if found in snapshot.unreadable:
        raise NoAnswerError(f"{found} cannot be changed: {snapshot.unreadable[found]}.")
    workload = snapshot.workloads[found]
    if exporting.wanted:
        exporting.finish(plan_spread(snapshot, workload.ref, across), (), source, output, eks, across)
    plan = plan_unspread(snapshot, workload.ref) if undo else plan_spread(snapshot, workload.ref, across)
    plan = dataclasses.replace(plan, source=source.name)
    (step,) = plan.steps
    if changing.dry_run or not step.planned:
        settled = not undo and step.change.result == "skipped"
        output.finish(with_placement(plan.report(), snapshot, workload, across, judge=settled), render_changes, source)
    plan = changing.confirm(plan, source, output)
    changing.finish(_carry_out(plan, across, undo, changing, source), source, output)


def _carry_out(plan: Plan, key: str, undo: bool, changing: Changing, source: Source) -> SpreadReport:
    """Apply the plan, move the replicas that the rollout left together, and say where they all are."""
    from tolerate.apply.live import Live
    from tolerate.apply.moves import Mover

    deadline = time.monotonic() + changing.timeout
    (step,) = changing.apply(plan, source)
    workload, most = plan.steps[0].workload, most_evictions(plan.steps[0])
    assert workload
    live = Live(source.api)
    mover = Mover(live, lambda: changing.read_again(source), key, say, changing.stop)
    awaited = step.change.result == "patched" and not undo and not (changing.no_wait and step.edit)
    obstacle = None
    try:
        if awaited and most and step.change.restarts:
            try:
                obstacle = mover.run(plan.snapshot, workload, most, deadline - time.monotonic())
            except TolerateError as error:
                step = step.saying(result="failed", reason=str(error))
            step = step.saying(restarts=mover.moved + (step.change.restarts if step.edit else 0))
            if obstacle and not step.edit and not mover.moved:
                step = step.saying(result="failed", reason=obstacle)
        now = live.reread(workload)
    except TolerateError as error:
        report = replace(plan.report([step]), unseen=(*plan.unseen, f"where its replicas are: {error}"))
        return SpreadReport(**asdict(report), across=key, replicas=())
    snapshot = plan.snapshot.replacing(workload.all_pods, now.all_pods)
    return with_placement(plan.report([step]), snapshot, now, key, judge=awaited, obstacle=obstacle)
