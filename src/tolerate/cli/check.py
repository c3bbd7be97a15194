import click

from tolerate.analysis.check import check
from tolerate.analysis.scenario import scenario_for
from tolerate.cli.options import node_options, taints_argument
from tolerate.cli.output import Output, output_options
from tolerate.cli.source import Source, source_options
from tolerate.model.kinds import IMPACT_KINDS
from tolerate.model.taints import Taint
from tolerate.report.check import render_check


@click.command("check")
@taints_argument()
@node_options
@output_options
@source_options
def command(
    taints: tuple[Taint, ...], selector: str | None, nodes: tuple[str, ...], output: Output, source: Source
) -> None:
    """Say which pods a taint evicts, where their replacements can go, and what breaks. Changes nothing.

    \b
    Examples:
      tolerate check sunk
      tolerate check dedicated=gpu:NoExecute -l pool=gpu
      helm template . | tolerate check sunk -f -
    """
    snapshot = source.read(IMPACT_KINDS)
    scenario = scenario_for(snapshot, taints, selector, nodes)
    output.finish(check(snapshot, scenario, source.namespace), render_check, source)
