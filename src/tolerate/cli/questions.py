"""The commands that answer a question and change nothing."""

from functools import partial
from typing import Any

import click

from tolerate.api import questions
from tolerate.api.source import Nodes, Source
from tolerate.cli.fleet import Fleet, fleet_options
from tolerate.cli.options import change_options, nodes_options, reach_options, taints_argument
from tolerate.cli.output import Output, as_json, output_options, output_options_with
from tolerate.cli.source import EKS_FLAGS, eks_source_options, source_options
from tolerate.kube.errors import InputError
from tolerate.report.check import render_check, render_verify, render_why
from tolerate.report.coverage import render_coverage


@click.command()
@taints_argument(required=False)
@change_options
@click.option("--inspect-images", is_flag=True, help="Ask registries which architectures the images support.")
@output_options_with("html", "sarif")
@fleet_options(**EKS_FLAGS)
def check(taints: tuple[str, ...], nodes: Nodes, inspect_images: bool, output: Output, fleet: Fleet) -> None:
    """Say what a taint, drain, upgrade, loss or new pool will break. With none: what is at risk now. Changes nothing.

    \b
    Examples:
      tolerate check sunk
      tolerate check sunk --all-contexts
      tolerate check dedicated=gpu:NoExecute -l pool=gpu -o html > report.html
      tolerate check --drain node-1
      tolerate check --roll eks.amazonaws.com/nodegroup=workers --surge 2
      tolerate check --lose-each zone
      tolerate check --remove eks.amazonaws.com/nodegroup=old --add nodepool.yaml
      helm template . | tolerate check sunk -f -
    """
    source, parsed = fleet.source, nodes.taints(taints)
    if inspect_images and not parsed and nodes.operations.is_empty:
        raise InputError("--inspect-images needs a change to check: a TAINT, or a flag such as --add.")
    if fleet.contexts and source.eks_given.cluster:
        raise InputError("--eks-cluster names one cluster. Leave it out, and each context's own is used.")
    ask = partial(questions.check, nodes=nodes, inspect_images=inspect_images)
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


@click.command()
@taints_argument()
@reach_options
@click.option("--probe-pod", metavar="REF", help="Test exec and DNS in this pod, or one of this workload.")
@click.option("-c", "--container", help="The container to test them in.")
@click.option("--no-probe", is_flag=True, help="Enter no pod, and do not count that as unseen.")
@output_options
@fleet_options()
def verify(taints: tuple[str, ...], no_probe: bool, output: Output, fleet: Fleet, **options: Any) -> None:
    """Check that node agents, DNS, webhooks and exec work under the taint, and that no system pod is lost.

    \b
    Examples:
      tolerate verify sunk
      tolerate verify sunk --all-contexts
      tolerate verify gpu=true:NoExecute --probe-pod Pod/research/trainer-0 -c main
    """
    if no_probe and (options["probe_pod"] or options["container"]):
        raise InputError("--no-probe enters no pod, so leave out --probe-pod and -c.")
    parsed = options["nodes"].taints(taints)
    fleet.finish(
        lambda source: questions.verify(source, *parsed, probes=not no_probe, **options), render_verify, output
    )


@click.command()
@click.argument("ref", required=False)
@output_options
@eks_source_options
def why(ref: str | None, output: Output, source: Source) -> None:
    """Name the root cause of an evicted, pending or missing pod, with the evidence and the remedy.

    REF is a pod, even a deleted one, a workload or a node. Without it, everything unhealthy is explained.

    \b
    Examples:
      tolerate why pod/web-7d9f8-x2x4q -n shop
      tolerate why DaemonSet/logging/shipper -f dump.yaml
      tolerate why
    """
    output.finish(questions.why(source, ref), render_why)


@click.command()
@taints_argument(required=False)
@nodes_options
@output_options_with("html")
@source_options
def coverage(taints: tuple[str, ...], nodes: Nodes, output: Output, source: Source) -> None:
    """Show which DaemonSet runs on which nodes, and what keeps it off the rest. With TAINT: as if it were there.

    \b
    Examples:
      tolerate coverage
      tolerate coverage zone=zone-y:NoSchedule -l zone=zone-y
      tolerate coverage -o html > coverage.html
    """
    report = questions.coverage(source, *taints, nodes=nodes)
    if output.form == "html":
        from tolerate.report.page import render_page

        change = nodes.change(source.last_read, nodes.taints(taints))
        output.finish(report, lambda *_: render_page(report, source.last_read, change))
    output.finish(report, render_coverage)
