from functools import partial

import click

from tolerate.cli.addon_health import with_addon_health
from tolerate.cli.eks import EksAccess, eks_options
from tolerate.cli.nodes import Nodes, nodes_options
from tolerate.cli.options import taints_argument
from tolerate.cli.output import Output, output_options
from tolerate.cli.source import Source, source_options
from tolerate.model.budgets import PodDisruptionBudget
from tolerate.model.errors import InputError
from tolerate.model.kinds import IMPACT_KINDS
from tolerate.model.taints import Taint

_IMAGE_TIMEOUT = 20


@click.command("check")
@taints_argument(required=False)
@nodes_options
@click.option("--inspect-images", is_flag=True, help="Ask registries which architectures the images support.")
@eks_options
@output_options
@source_options
def command(
    taints: tuple[Taint, ...], nodes: Nodes, inspect_images: bool, eks: EksAccess, output: Output, source: Source
) -> None:
    """Say what a taint or a change of node pools will break. With neither: what is at risk now. Changes nothing.

    \b
    Examples:
      tolerate check sunk
      tolerate check dedicated=gpu:NoExecute -l pool=gpu
      tolerate check --remove eks.amazonaws.com/nodegroup=old --add nodepool.yaml
      helm template . | tolerate check sunk -f -
    """
    nodes.require_taints(taints)
    if not (taints or nodes.pools_change):
        if inspect_images:
            raise InputError("--inspect-images needs a change to check: a TAINT, --add or --remove.")
        from tolerate.analysis.audit import AUDIT_KINDS, audit
        from tolerate.report.audit import render_audit

        snapshot = source.read(AUDIT_KINDS)
        report = audit(snapshot, source.namespace)
        output.finish(with_addon_health(report, snapshot, eks, source), render_audit, source)

    from tolerate.analysis.check import check
    from tolerate.report.check import render_check

    inspect = None
    if inspect_images:
        from tolerate.clients import registry

        inspect = partial(registry.inspect_images, timeout=_IMAGE_TIMEOUT, profile=eks.given.profile)
    snapshot = source.read((*IMPACT_KINDS, PodDisruptionBudget) if nodes.change.remove else IMPACT_KINDS)
    report = check(snapshot, nodes.scenario(snapshot, taints), source.namespace, inspect)
    output.finish(with_addon_health(report, snapshot, eks, source), render_check, source)
