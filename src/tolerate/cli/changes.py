"""The commands that change workloads."""

from typing import Any

import click

from tolerate.api.source import Source
from tolerate.api.spread import plan_spread
from tolerate.api.tolerations import plan_fix, plan_undo
from tolerate.cli.options import nodes_options, taints_argument
from tolerate.cli.output import Output, output_options
from tolerate.cli.source import eks_source_options
from tolerate.cli.writing import WriteFlags, workload_options, write_options, write_or_export_options
from tolerate.kube.errors import InputError
from tolerate.kube.nodes import HOSTNAME


@click.command()
@taints_argument(required=False)
@nodes_options
@workload_options
@click.option("--no-policy", is_flag=True, help="Do not install the admission policy that keeps the toleration.")
@write_or_export_options
@output_options
@eks_source_options
def fix(taints: tuple[str, ...], flags: WriteFlags, output: Output, source: Source, **options: Any) -> None:
    """Give the system workloads that need it a toleration for the taint. Restarts no pod, and asks first.

    \b
    Examples:
      tolerate fix sunk
      tolerate fix sunk --eks
      tolerate fix --add nodepool.yaml
      tolerate fix gpu=true:NoSchedule --only ds/shipper -n logging --yes
    """
    change = plan_fix(source, *taints, policy=not options.pop("no_policy"), purpose=flags.purpose, **options)
    flags.finish(change, output, taints=change.taints)


@click.command()
@taints_argument()
# So that a script can undo with the arguments that it fixed with. What counts is where the taint is now.
@click.option("-l", "--selector", expose_value=False, help="As for fix; it makes no difference here.")
@click.option("--node", multiple=True, expose_value=False, metavar="NAME", help="Likewise.")
@workload_options
@click.option("--force", is_flag=True, help="Go ahead even where that evicts a system pod.")
@write_options
@output_options
@eks_source_options
def undo(taints: tuple[str, ...], flags: WriteFlags, output: Output, source: Source, **options: Any) -> None:
    """Remove the tolerations that fix added for the taint, and nothing else.

    \b
    Examples:
      tolerate undo sunk
      tolerate undo sunk --eks
    """
    flags.finish(plan_undo(source, *taints, purpose=flags.purpose, **options), output)


@click.command()
@click.argument("ref")
@click.option("--across", default=HOSTNAME, metavar="KEY", help="The node label to spread by. [default: host name]")
@click.option("--undo", is_flag=True, help="Restore the affinity that it had before.")
@write_or_export_options
@output_options
@eks_source_options
def spread(ref: str, across: str, undo: bool, flags: WriteFlags, output: Output, source: Source) -> None:
    """Put a workload's replicas on different nodes, with preferred pod anti-affinity. Shows the plan and asks first.

    \b
    Examples:
      tolerate spread deploy/coredns -n kube-system
      tolerate spread Deployment/shop/web --across topology.kubernetes.io/zone
      tolerate spread deploy/coredns -n kube-system --export pulumi --dir infra/dns
    """
    if undo and flags.export:
        raise InputError("--undo cannot be exported: take the exported file out of its owner's source.")
    if source.with_eks and not flags.export:
        raise InputError("spread uses --eks only to export: add --export eks-addon --dir DIR.")
    flags.finish(plan_spread(source, ref, across=across, undo=undo, purpose=flags.purpose), output, across=across)
