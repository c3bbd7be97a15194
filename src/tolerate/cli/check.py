from functools import partial

import click

from tolerate.api.questions import check
from tolerate.api.source import Nodes
from tolerate.cli.fleet import Fleet, fleet_options
from tolerate.cli.options import nodes_options, taints_argument
from tolerate.cli.output import Output, as_json, output_options_with
from tolerate.cli.source import EKS_FLAGS
from tolerate.kube.errors import InputError
from tolerate.report.check import render_check


@click.command("check")
@taints_argument(required=False)
@nodes_options
@click.option("--inspect-images", is_flag=True, help="Ask registries which architectures the images support.")
@output_options_with("html", "sarif")
@fleet_options(**EKS_FLAGS)
def command(taints: tuple[str, ...], nodes: Nodes, inspect_images: bool, output: Output, fleet: Fleet) -> None:
    """Say what a taint or a change of node pools will break. With neither: what is at risk now. Changes nothing.

    \b
    Examples:
      tolerate check sunk
      tolerate check sunk --all-contexts
      tolerate check dedicated=gpu:NoExecute -l pool=gpu -o html > report.html
      tolerate check --remove eks.amazonaws.com/nodegroup=old --add nodepool.yaml
      helm template . | tolerate check sunk -f -
    """
    source, parsed = fleet.source, nodes.taints(taints)
    if inspect_images and not (parsed or nodes.remove or nodes.add):
        raise InputError("--inspect-images needs a change to check: a TAINT, --add or --remove.")
    if fleet.contexts and source.eks_given.cluster:
        raise InputError("--eks-cluster names one cluster. Leave it out, and each context's own is used.")
    ask = partial(check, nodes=nodes, inspect_images=inspect_images)
    if output.form not in ("html", "sarif"):
        fleet.finish(lambda each: ask(each, *parsed), render_check, output)
    if output.form == "sarif" and not source.files:
        raise InputError("-o sarif points at lines in files, so it needs -f.")
    if fleet.contexts:
        raise InputError("-o html shows one cluster. Give one --context, or -o json for several.")
    from tolerate.report.page import render_page
    from tolerate.report.sarif import sarif_log

    report, snapshot = ask(source, *parsed), source.last_read
    if output.form == "sarif":
        output.finish(report, lambda *_: as_json(sarif_log(report, snapshot)))
    output.finish(report, lambda *_: render_page(report, snapshot, nodes.change(snapshot, parsed)))
