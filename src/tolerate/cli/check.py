from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import click

from tolerate.checks.registry import kinds_read, subject
from tolerate.cli.addon_health import with_addon_health
from tolerate.cli.eks import EksAccess, eks_options
from tolerate.cli.fleet import Fleet, fleet_options
from tolerate.cli.nodes import Nodes, nodes_options
from tolerate.cli.options import taints_argument
from tolerate.cli.output import Output, as_json, output_options_with
from tolerate.cli.source import Source
from tolerate.kube.errors import InputError
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.taints import Taint
from tolerate.report.audit import render_audit
from tolerate.report.check import render_check
from tolerate.results.impacts import CheckReport
from tolerate.simulate.change import NodeChange

_IMAGE_TIMEOUT = 20


class Answer(NamedTuple):
    report: CheckReport
    snapshot: Snapshot
    # None for the audit.
    scenario: NodeChange | None


@dataclass(frozen=True)
class Question:
    taints: tuple[Taint, ...]
    nodes: Nodes
    inspect_images: bool
    eks: EksAccess

    def __post_init__(self) -> None:
        self.nodes.require_taints(self.taints)
        if self.inspect_images and self.is_audit:
            raise InputError("--inspect-images needs a change to check: a TAINT, --add or --remove.")

    @property
    def is_audit(self) -> bool:
        return not (self.taints or self.nodes.pools_change)

    def ask(self, source: Source) -> Answer:
        answer = self._check(source)
        # A copy, since it keeps the client of the first cluster that it is used for.
        eks = replace(self.eks)
        return answer._replace(report=with_addon_health(answer.report, answer.snapshot, eks, source))

    def _check(self, source: Source) -> Answer:
        from tolerate.api.check import check

        inspect = None
        if self.inspect_images:
            from tolerate.clients import registry

            inspect = partial(registry.inspect_images, timeout=_IMAGE_TIMEOUT, profile=self.eks.given.profile)
        snapshot = source.read(kinds_read(subject(bool(self.taints), self.nodes.pools_change)))
        scenario = self.nodes.scenario(snapshot, self.taints)
        return Answer(
            check(snapshot, scenario, source.namespace, inspect), snapshot, None if self.is_audit else scenario
        )


@click.command("check")
@taints_argument(required=False)
@nodes_options
@click.option("--inspect-images", is_flag=True, help="Ask registries which architectures the images support.")
@eks_options
@output_options_with("html", "sarif")
@fleet_options
def command(
    taints: tuple[Taint, ...], nodes: Nodes, inspect_images: bool, eks: EksAccess, output: Output, fleet: Fleet
) -> None:
    """Say what a taint or a change of node pools will break. With neither: what is at risk now. Changes nothing.

    \b
    Examples:
      tolerate check sunk
      tolerate check sunk --all-contexts
      tolerate check dedicated=gpu:NoExecute -l pool=gpu -o html > report.html
      tolerate check --remove eks.amazonaws.com/nodegroup=old --add nodepool.yaml
      helm template . | tolerate check sunk -f -
    """
    question = Question(taints, nodes, inspect_images, eks)
    if fleet.contexts and eks.given.cluster:
        raise InputError("--eks-cluster names one cluster. Leave it out, and each context's own is used.")
    if output.form in ("text", "json"):
        render = render_audit if question.is_audit else render_check
        fleet.finish(lambda source: question.ask(source).report, render, output)
    if output.form == "sarif" and not fleet.source.files:
        raise InputError("-o sarif points at lines in files, so it needs -f.")
    if fleet.contexts:
        raise InputError("-o html shows one cluster. Give one --context, or -o json for several.")
    answer = question.ask(fleet.source)
    output.finish(answer.report, _page(answer) if output.form == "html" else _sarif(answer), fleet.source)


def _page(answer: Answer) -> Callable[[CheckReport], str]:
    from tolerate.report.heat import check_map
    from tolerate.report.page import render_page

    return lambda report: render_page(report, check_map(report, answer.snapshot, answer.scenario))


def _sarif(answer: Answer) -> Callable[[CheckReport], str]:
    from tolerate.report.sarif import sarif_log

    return lambda report: as_json(sarif_log(report, answer.snapshot))
