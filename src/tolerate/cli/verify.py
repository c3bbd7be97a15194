from typing import Any

import click

from tolerate.api.questions import verify
from tolerate.cli.fleet import Fleet, fleet_options
from tolerate.cli.options import reach_options, taints_argument
from tolerate.cli.output import Output, output_options
from tolerate.kube.errors import InputError
from tolerate.report.check import render_verify


@click.command("verify")
@taints_argument()
@reach_options
@click.option("--probe-pod", metavar="REF", help="Test exec and DNS in this pod, or one of this workload.")
@click.option("-c", "--container", help="The container to test them in.")
@click.option("--no-probe", is_flag=True, help="Enter no pod, and do not count that as unseen.")
@output_options
@fleet_options()
def command(taints: tuple[str, ...], no_probe: bool, output: Output, fleet: Fleet, **options: Any) -> None:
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
    fleet.finish(lambda source: verify(source, *parsed, probes=not no_probe, **options), render_verify, output)
