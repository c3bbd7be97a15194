import click

from tolerate.api.source import Source
from tolerate.api.spread import plan_spread
from tolerate.cli.changes import WriteFlags, write_or_export_options
from tolerate.cli.output import Output, output_options
from tolerate.cli.source import eks_source_options
from tolerate.kube.errors import InputError
from tolerate.kube.nodes import HOSTNAME


@click.command("spread")
@click.argument("ref")
@click.option("--across", default=HOSTNAME, metavar="KEY", help="The node label to spread by. [default: host name]")
@click.option("--undo", is_flag=True, help="Restore the affinity that it had before.")
@write_or_export_options
@output_options
@eks_source_options
def command(ref: str, across: str, undo: bool, flags: WriteFlags, output: Output, source: Source) -> None:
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
