import click

from tolerate.analysis.fix import plan_fix
from tolerate.analysis.scenario import scenario_for
from tolerate.cli.changes import Changing, Named, changing_options, in_place_option, named_options
from tolerate.cli.options import node_options, taints_argument
from tolerate.cli.output import Output, output_options
from tolerate.cli.source import Source, source_options
from tolerate.model.taints import Taint
from tolerate.report.changes import render_changes


@click.command("fix")
@taints_argument()
@node_options
@named_options
@in_place_option
@changing_options
@output_options
@source_options
def command(
    taints: tuple[Taint, ...],
    selector: str | None,
    nodes: tuple[str, ...],
    named: Named,
    in_place: bool,
    changing: Changing,
    output: Output,
    source: Source,
) -> None:
    """Give the system workloads that need it a toleration for the taint. Shows the plan and asks first.

    \b
    Examples:
      tolerate fix sunk
      tolerate fix gpu=true:NoSchedule --only ds/shipper -n logging --yes
    """
    snapshot = changing.read(source)
    scenario = scenario_for(snapshot, taints, selector, nodes)
    plan = plan_fix(snapshot, scenario, named.choice(source, snapshot), in_place=in_place)
    changing.confirm(plan, source, output)
    output.finish(plan.report(changing.apply(plan, source)), render_changes, source)
