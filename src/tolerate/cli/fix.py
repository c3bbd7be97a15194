from dataclasses import replace

import click

from tolerate.cli.changes import Changing, Named, changing_options, in_place_option, named_options
from tolerate.cli.eks import EksAccess, eks_options
from tolerate.cli.exporting import Exporting, export_options
from tolerate.cli.keeping import Keeping
from tolerate.cli.nodes import Nodes, nodes_options
from tolerate.cli.options import taints_argument
from tolerate.cli.output import Output, output_options
from tolerate.cli.source import Source, source_options
from tolerate.kube.errors import InputError
from tolerate.kube.kinds import FIX_KINDS
from tolerate.kube.taints import Taint
from tolerate.kube.wording import some
from tolerate.plan.fix import plan_fix
from tolerate.platforms.kinds import PLATFORM_KINDS


@click.command("fix")
@taints_argument(required=False)
@nodes_options
@named_options
@in_place_option
@click.option("--no-policy", is_flag=True, help="Do not install the admission policy that keeps the toleration.")
@eks_options
@export_options
@changing_options
@output_options
@source_options
def command(
    taints: tuple[Taint, ...],
    nodes: Nodes,
    named: Named,
    in_place: bool,
    no_policy: bool,
    eks: EksAccess,
    exporting: Exporting,
    changing: Changing,
    output: Output,
    source: Source,
) -> None:
    """Give the system workloads that need it a toleration for the taint. Restarts no pod, and asks first.

    \b
    Examples:
      tolerate fix sunk
      tolerate fix sunk --eks
      tolerate fix --add nodepool.yaml
      tolerate fix gpu=true:NoSchedule --only ds/shipper -n logging --yes
    """
    taints = taints or _taints_of_pools(nodes)
    keeping = Keeping(taints, changing, eks, source)
    if exporting.wanted:
        snapshot = replace(changing, dry_run=True).read(source, (*FIX_KINDS, *PLATFORM_KINDS), may_roll=True)
    else:
        snapshot = keeping.read((*FIX_KINDS, *PLATFORM_KINDS), may_roll=not in_place)
    scenario = nodes.scenario(snapshot, taints)
    plan = plan_fix(snapshot, scenario, named.choice(source, snapshot), restart=not in_place)
    if exporting.wanted:
        exporting.finish(plan, taints, source, output, eks)
    plan = changing.confirm(keeping.plan_fix(plan, policy=not no_policy), source, output)
    changing.finish(keeping.fix(plan, policy=not no_policy).report(), source, output)


def _taints_of_pools(nodes: Nodes) -> tuple[Taint, ...]:
    if not nodes.change.pools:
        raise InputError("Name a TAINT to tolerate, such as sunk, or a tainted pool with --add.")
    if not nodes.pool_taints:
        pools = some([str(pool.ref) for pool in nodes.change.pools])
        raise InputError(
            f"No taint keeps pods off {pools}, so there is nothing to tolerate. "
            "To see what else the change breaks, give the same flags to tolerate check."
        )
    # With -l or --node, a pool's taints would be put on those nodes, and not on the pool.
    nodes.require_taints(())
    return nodes.pool_taints
