import click

from tolerate.cli.changes import Changing, Named, changing_options, in_place_option, named_options
from tolerate.cli.eks import EksAccess, eks_options
from tolerate.cli.keeping import Keeping
from tolerate.cli.options import taints_argument
from tolerate.cli.output import Output, output_options
from tolerate.cli.source import Source, source_options
from tolerate.kube.kinds import IMPACT_KINDS
from tolerate.kube.taints import Taint
from tolerate.plan.undo import plan_undo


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
    snapshot = keeping.read(IMPACT_KINDS, may_roll=not in_place)
    choice = named.choice(source, snapshot)
    plan = plan_undo(snapshot, taints, choice, force=force, restart=not in_place, has_policy=keeping.has_policy)
    plan = changing.confirm(keeping.plan_undo(plan, choice), source, output)
    changing.finish(keeping.undo(plan, choice).report(), source, output)
