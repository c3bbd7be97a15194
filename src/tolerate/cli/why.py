import click

from tolerate.api.why import WHY_KINDS, subjects, why
from tolerate.cli.addon_health import with_addon_health
from tolerate.cli.eks import EksAccess, eks_options
from tolerate.cli.output import Output, output_options
from tolerate.cli.source import Source, source_options
from tolerate.kube.base import Ref
from tolerate.kube.controllers import ControllerRevision
from tolerate.kube.errors import InputError, NoAnswerError
from tolerate.kube.events import Event
from tolerate.kube.kinds import WORKLOAD_KINDS
from tolerate.kube.nodes import Node
from tolerate.kube.references import parse_ref, resolve
from tolerate.kube.snapshot import Snapshot
from tolerate.platforms.kinds import KINDS
from tolerate.report.why import render_why


@click.command("why")
@click.argument("ref", required=False)
@eks_options
@output_options
@source_options
def command(ref: str | None, eks: EksAccess, output: Output, source: Source) -> None:
    """Name the root cause of an evicted, pending or missing pod, with the evidence and the remedy.

    REF is a pod, even a deleted one, a workload or a node. Without it, everything unhealthy is explained.

    \b
    Examples:
      tolerate why pod/web-7d9f8-x2x4q -n shop
      tolerate why DaemonSet/logging/shipper -f dump.yaml
      tolerate why
    """
    subject = None if ref is None else _subject(ref, source)
    snapshot = source.read(WHY_KINDS, from_files=(Event, ControllerRevision))
    if not source.files:
        from tolerate.sources.cluster import with_history

        snapshot = with_history(source.api, snapshot, subject)
    report = why(snapshot, subject and _found(subject, snapshot), source.namespace)
    output.finish(with_addon_health(report, snapshot, eks, source), render_why, source)


def _subject(text: str, source: Source) -> Ref:
    ref = parse_ref(text)
    if ref.kind in KINDS and KINDS[ref.kind] not in (Node, *WORKLOAD_KINDS):
        raise InputError(f"`why` takes a pod, a workload or a node. For a {ref.kind}, name a pod that uses it.")
    return source.completed(ref)


def _found(ref: Ref, snapshot: Snapshot) -> Ref:
    try:
        return resolve(ref, subjects(snapshot))
    except InputError as error:
        kinds = [kind for kind in (KINDS.get(ref.kind), Event if ref.kind == "Pod" else None) if kind]
        for kind in kinds:
            if kind in snapshot.unread:
                raise NoAnswerError(f"Cannot look for {ref}: {snapshot.unread[kind]}") from error
        if lacking := ",".join(kind.PLURAL for kind in kinds if not snapshot.taken and not snapshot.saw(kind)):
            raise InputError(f"{error} The input has no {lacking}; add `kubectl get {lacking} -A -o json`.") from error
        raise
