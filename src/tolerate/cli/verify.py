from dataclasses import dataclass
from functools import partial

import click

from tolerate.api.probes import probe, skipped_probes
from tolerate.api.verify import VERIFY_KINDS, verify
from tolerate.checks.availability import needs_slices
from tolerate.cli.fleet import Fleet, fleet_options
from tolerate.cli.options import group, node_options, taints_argument
from tolerate.cli.output import Output, output_options
from tolerate.cli.progress import progress
from tolerate.cli.source import Source
from tolerate.clients.proxy import run_in_pod
from tolerate.kube.errors import InputError
from tolerate.kube.events import Event
from tolerate.kube.pods import Pod
from tolerate.kube.services import EndpointSlice
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.taints import Taint
from tolerate.report.verify import render_verify
from tolerate.results.verification import Check, VerifyReport
from tolerate.simulate.change import NodeChange, change_for


@dataclass(frozen=True)
class Probing:
    probe_pod: str | None
    container: str | None
    no_probe: bool

    def __post_init__(self) -> None:
        if self.no_probe and (self.probe_pod or self.container):
            raise InputError("--no-probe enters no pod, so leave out --probe-pod and -c.")

    def run(self, source: Source, snapshot: Snapshot, scenario: NodeChange) -> tuple[Check, ...] | None:
        if self.no_probe:
            return None
        if source.files:
            return skipped_probes("With -f nothing is contacted. Give --no-probe to do without.")
        if Pod in snapshot.unread:
            return skipped_probes("No pods were read.")
        named = None
        if self.probe_pod:
            named = source.find(self.probe_pod, {*snapshot.workloads, *(pod.ref for pod in snapshot.pods)})
        with progress.step("testing exec and DNS in a pod"):
            return probe(snapshot, scenario, partial(run_in_pod, source.connection), named, self.container)


probing_options = group(
    "probing",
    Probing,
    probe_pod=click.option(
        "--probe-pod", metavar="REF", help="Test exec and DNS in this pod, or one of this workload."
    ),
    container=click.option("-c", "--container", help="The container to test them in."),
    no_probe=click.option("--no-probe", is_flag=True, help="Enter no pod, and do not count that as unseen."),
)


@click.command("verify")
@taints_argument()
@node_options
@probing_options
@output_options
@fleet_options
def command(
    taints: tuple[Taint, ...],
    selector: str | None,
    nodes: tuple[str, ...],
    probing: Probing,
    output: Output,
    fleet: Fleet,
) -> None:
    """Check that node agents, DNS, webhooks and exec work under the taint, and that no system pod is lost.

    \b
    Examples:
      tolerate verify sunk
      tolerate verify sunk --all-contexts
      tolerate verify gpu=true:NoExecute --probe-pod Pod/research/trainer-0 -c main
    """

    def ask(source: Source) -> VerifyReport:
        snapshot = _read(source)
        scenario = change_for(snapshot, taints, selector, nodes)
        return verify(snapshot, scenario, probing.run(source, snapshot, scenario), source.namespace)

    fleet.finish(ask, render_verify, output)


def _read(source: Source) -> Snapshot:
    """Events and EndpointSlices are many, so only those that a check needs are asked for."""
    snapshot = source.read(VERIFY_KINDS, from_files=(Event, EndpointSlice))
    if source.files:
        return snapshot
    from tolerate.sources.cluster import Listing, with_history, with_listings

    snapshot = with_history(source.api, snapshot, None)
    listings: list[Listing] = [(EndpointSlice, "", "")] if needs_slices(snapshot) else []
    return with_listings(source.api, snapshot, listings) if listings else snapshot
