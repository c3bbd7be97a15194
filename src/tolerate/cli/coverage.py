import click

from tolerate.api.questions import coverage
from tolerate.api.source import Nodes, Source
from tolerate.cli.options import nodes_options, taints_argument
from tolerate.cli.output import Output, output_options_with
from tolerate.cli.source import source_options
from tolerate.report.coverage import render_coverage


@click.command("coverage")
@taints_argument(required=False)
@nodes_options
@output_options_with("html")
@source_options
def command(taints: tuple[str, ...], nodes: Nodes, output: Output, source: Source) -> None:
    """Show which DaemonSet runs on which nodes, and what keeps it off the rest. With TAINT: as if it were there.

    \b
    Examples:
      tolerate coverage
      tolerate coverage zone=zone-y:NoSchedule -l zone=zone-y
      tolerate coverage -o html > coverage.html
    """
    report = coverage(source, *taints, nodes=nodes)
    if output.form == "html":
        from tolerate.report.page import render_page

        change = nodes.change(source.last_read, nodes.taints(taints))
        output.finish(report, lambda *_: render_page(report, source.last_read, change))
    output.finish(report, render_coverage)
