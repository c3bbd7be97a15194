import click

from tolerate.api.questions import why
from tolerate.api.source import Source
from tolerate.cli.output import Output, output_options
from tolerate.cli.source import eks_source_options
from tolerate.report.check import render_why


@click.command("why")
@click.argument("ref", required=False)
@output_options
@eks_source_options
def command(ref: str | None, output: Output, source: Source) -> None:
    """Name the root cause of an evicted, pending or missing pod, with the evidence and the remedy.

    REF is a pod, even a deleted one, a workload or a node. Without it, everything unhealthy is explained.

    \b
    Examples:
      tolerate why pod/web-7d9f8-x2x4q -n shop
      tolerate why DaemonSet/logging/shipper -f dump.yaml
      tolerate why
    """
    output.finish(why(source, ref), render_why)
