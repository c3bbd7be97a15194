from typing import Any

import click

from tolerate.api.source import Source
from tolerate.api.tolerations import plan_undo
from tolerate.cli.changes import WriteFlags, workload_options, write_options
from tolerate.cli.options import taints_argument
from tolerate.cli.output import Output, output_options
from tolerate.cli.source import eks_source_options


@click.command("undo")
@taints_argument()
# So that a script can undo with the arguments that it fixed with. What counts is where the taint is now.
@click.option("-l", "--selector", expose_value=False, help="As for fix; it makes no difference here.")
@click.option("--node", multiple=True, expose_value=False, metavar="NAME", help="Likewise.")
@workload_options
@click.option("--force", is_flag=True, help="Go ahead even where that evicts a system pod.")
@write_options
@output_options
@eks_source_options
def command(taints: tuple[str, ...], flags: WriteFlags, output: Output, source: Source, **options: Any) -> None:
    """Remove the tolerations that fix added for the taint, and nothing else.

    \b
    Examples:
      tolerate undo sunk
      tolerate undo sunk --eks
    """
    flags.finish(plan_undo(source, *taints, purpose=flags.purpose, **options), output)
