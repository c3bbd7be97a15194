import click

from tolerate.api.coverage import COVERAGE_KINDS, coverage
from tolerate.cli.nodes import Nodes, nodes_options
from tolerate.cli.options import taints_argument
from tolerate.cli.output import Output, output_options_with
from tolerate.cli.source import Source, source_options
from tolerate.kube.taints import Taint
from tolerate.report.coverage import render_coverage


@click.command("coverage")
@taints_argument(required=False)
@nodes_options
@output_options_with("html")
@source_options
def command(taints: tuple[Taint, ...], nodes: Nodes, output: Output, source: Source) -> None:
    """Show which DaemonSet runs on which nodes, and what keeps it off the rest. With TAINT: as if it were there.

    \b
    Examples:
      tolerate coverage
      tolerate coverage zone=zone-y:NoSchedule -l zone=zone-y
      tolerate coverage -o html > coverage.html
    """
    nodes.require_taints(taints)
    snapshot = source.read(COVERAGE_KINDS)
    scenario = nodes.scenario(snapshot, taints)
    report = coverage(snapshot, scenario, source.namespace)
    if output.form == "html":
        from tolerate.report.heat import coverage_map
        from tolerate.report.page import render_page

        output.finish(report, lambda shown: render_page(shown, coverage_map(shown, snapshot, scenario)), source)
    output.finish(report, render_coverage, source)
