from typing import Any

import click

from tolerate.api.source import Source
from tolerate.api.tolerations import plan_fix
from tolerate.cli.changes import WriteFlags, workload_options, write_or_export_options
from tolerate.cli.options import nodes_options, taints_argument
from tolerate.cli.output import Output, output_options
from tolerate.cli.source import eks_source_options


@click.command("fix")
@taints_argument(required=False)
@nodes_options
@workload_options
@click.option("--no-policy", is_flag=True, help="Do not install the admission policy that keeps the toleration.")
@write_or_export_options
@output_options
@eks_source_options
def command(taints: tuple[str, ...], flags: WriteFlags, output: Output, source: Source, **options: Any) -> None:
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
