import click

from tolerate.analysis.planning.undo import plan_undo
from tolerate.cli.changes import Changing, Named, changing_options, in_place_option, named_options
from tolerate.cli.eks import EksAccess, eks_options
from tolerate.cli.keeping import Keeping
from tolerate.cli.options import taints_argument
from tolerate.cli.output import Output, output_options
from tolerate.cli.source import Source, source_options
from tolerate.model.taints import Taint
from tolerate.report.changes import render_changes


@click.command("undo")
@taints_argument()
# So that a script can undo with the arguments that it fixed with. What counts is where the taint is now.
@click.option("-l", "--selector", expose_value=False, help="As for fix; it makes no difference here.")
@click.option("--node", multiple=True, expose_value=False, metavar="NAME", help="Likewise.")
@named_options
@click.option("--force", is_flag=True, help="Go ahead even where that evicts a system pod.")
@in_place_option
@eks_options
@changing_options
@output_options
@source_options
def command(
    taints: tuple[Taint, ...],
    named: Named,
    force: bool,
    in_place: bool,
    eks: EksAccess,
    changing: Changing,
    output: Output,
    source: Source,
) -> None:
    """Remove the tolerations that fix added for the taint, and nothing else.

    \b
    Examples:
      tolerate undo sunk
      tolerate undo sunk --eks
    """
    keeping = Keeping(taints, changing, eks, source, force=force)
    snapshot = keeping.read()
    choice = named.choice(source, snapshot)
    plan = keeping.plan_undo(plan_undo(snapshot, taints, choice, force=force, in_place=in_place), choice)
    changing.confirm(plan, source, output)
    output.finish(keeping.undo(plan, choice).report(), render_changes, source)
