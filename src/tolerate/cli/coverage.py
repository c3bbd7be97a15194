import click

from tolerate.analysis.coverage import COVERAGE_KINDS, coverage
from tolerate.analysis.scenario import scenario_for
from tolerate.cli.options import node_options, taints_argument
from tolerate.cli.output import Output, output_options
from tolerate.cli.source import Source, source_options
from tolerate.model.errors import InputError
from tolerate.model.taints import Taint
from tolerate.report.coverage import render_coverage


@click.command("coverage")
@taints_argument(required=False)
@node_options
@output_options
@source_options
def command(
    taints: tuple[Taint, ...], selector: str | None, nodes: tuple[str, ...], output: Output, source: Source
) -> None:
    """Show which DaemonSet runs on which nodes, and what keeps it off the rest. With TAINT: as if it were there.

    \b
    Examples:
      tolerate coverage
      tolerate coverage zone=zone-y:NoSchedule -l zone=zone-y
    """
    if (selector or nodes) and not taints:
        raise InputError("-l and --node say which nodes a taint reaches, so they need a TAINT.")
    snapshot = source.read(COVERAGE_KINDS)
    scenario = scenario_for(snapshot, taints, selector, nodes)
    output.finish(coverage(snapshot, scenario, source.namespace), render_coverage, source)
