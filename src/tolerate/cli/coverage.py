import click

from tolerate.analysis.coverage import COVERAGE_KINDS, coverage
from tolerate.cli.nodes import Nodes, nodes_options
from tolerate.cli.options import taints_argument
from tolerate.cli.output import Output, output_options
from tolerate.cli.source import Source, source_options
from tolerate.model.taints import Taint
from tolerate.report.coverage import render_coverage


@click.command("coverage")
@taints_argument(required=False)
@nodes_options
@output_options
@source_options
def command(taints: tuple[Taint, ...], nodes: Nodes, output: Output, source: Source) -> None:
    """Show which DaemonSet runs on which nodes, and what keeps it off the rest. With TAINT: as if it were there.

    \b
    Examples:
      tolerate coverage
      tolerate coverage zone=zone-y:NoSchedule -l zone=zone-y
    """
    nodes.require_taints(taints)
    snapshot = source.read(COVERAGE_KINDS)
    scenario = nodes.scenario(snapshot, taints)
    output.finish(coverage(snapshot, scenario, source.namespace), render_coverage, source)
