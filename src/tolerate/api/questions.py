"""The commands that change nothing: each reads what it needs from a source, and returns its report."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from functools import partial
from typing import TypeVar

from msgspec.structs import replace

from tolerate.api.addon_health import addon_findings
from tolerate.api.check import check as check_snapshot
from tolerate.api.coverage import COVERAGE_KINDS
from tolerate.api.coverage import coverage as coverage_of_snapshot
from tolerate.api.probes import probe, skipped_probes
from tolerate.api.source import DEFAULT_NODES, Nodes, Source
from tolerate.api.verify import VERIFY_KINDS
from tolerate.api.verify import verify as verify_snapshot
from tolerate.api.why import WHY_KINDS, subjects
from tolerate.api.why import why as explain_snapshot
from tolerate.checks.availability import needs_slices
from tolerate.checks.registry import kinds_read, subject
from tolerate.clients.proxy import run_in_pod
from tolerate.kube.base import Ref
from tolerate.kube.controllers import ControllerRevision
from tolerate.kube.errors import InputError, NoAnswerError, TolerateError
from tolerate.kube.events import Event
from tolerate.kube.kinds import WORKLOAD_KINDS
from tolerate.kube.nodes import Node
from tolerate.kube.pods import Pod
from tolerate.kube.references import parse_ref, resolve
from tolerate.kube.services import EndpointSlice
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.taints import Taint
from tolerate.kube.wording import some
from tolerate.platforms.kinds import KINDS
from tolerate.results.coverage import CoverageReport
from tolerate.results.findings import Finding, WhyReport, worst_first
from tolerate.results.fleet import ClusterResult, R
from tolerate.results.impacts import CheckReport
from tolerate.results.verification import VerifyReport

_IMAGE_TIMEOUT = 20
# Each cluster under way has a kubectl process of its own.
_CLUSTERS_AT_ONCE = 32

_WithAddons = TypeVar("_WithAddons", CheckReport, WhyReport)


def check(
    source: Source, *taints: str | Taint, nodes: Nodes = DEFAULT_NODES, inspect_images: bool = False
) -> CheckReport:
    """What the taints, or another change to the nodes, will break. With neither: what is at risk now."""
    parsed, inspect = nodes.taints(taints), None
    if inspect_images:
        from tolerate.clients import registry

        inspect = partial(registry.inspect_images, timeout=_IMAGE_TIMEOUT, profile=source.eks_given.profile)
    snapshot = source.read(kinds_read(subject(bool(parsed), not nodes.operations.is_empty)))
    report = check_snapshot(snapshot, nodes.change(snapshot, parsed), source.namespace, inspect)
    return source.named_in(_with_addon_health(report, snapshot, source))


def why(source: Source, ref: str | None = None) -> WhyReport:
    """The root cause of what is wrong with a pod, a workload or a node. With no `ref`: of all that is unhealthy."""
    asked = None if ref is None else source.completed(parse_ref(ref))
    if asked and asked.kind in KINDS and KINDS[asked.kind] not in (Node, *WORKLOAD_KINDS):
        raise InputError(f"`why` takes a pod, a workload or a node. For a {asked.kind}, name a pod that uses it.")
    snapshot = _with_history(source, source.read(WHY_KINDS, from_files=(Event, ControllerRevision)), asked)
    report = explain_snapshot(snapshot, asked and _found(asked, snapshot), source.namespace)
    return source.named_in(_with_addon_health(report, snapshot, source))


def verify(
    source: Source,
    *taints: str | Taint,
    nodes: Nodes = DEFAULT_NODES,
    probes: bool = True,
    probe_pod: str | None = None,
    container: str | None = None,
) -> VerifyReport:
    """Whether the cluster works under the taints. With `probes`, exec and DNS are tested inside one pod."""
    if not (parsed := nodes.taints(taints)):
        raise InputError("Name a TAINT to verify, such as sunk.")
    # Events and EndpointSlices are many, so a cluster is asked only for those that a check needs.
    snapshot = _with_history(source, source.read(VERIFY_KINDS, from_files=(Event, EndpointSlice)), None)
    if not source.files and needs_slices(snapshot):
        from tolerate.sources.cluster import with_listings

        snapshot = with_listings(source.api, snapshot, [(EndpointSlice, "", "")])
    change = nodes.change(snapshot, parsed)
    if not probes:
        probed = None
    elif source.files:
        probed = skipped_probes("With -f nothing is contacted. Give --no-probe to do without.")
    elif Pod in snapshot.unread:
        probed = skipped_probes("No pods were read.")
    else:
        named = source.find(probe_pod, {*snapshot.workloads, *(p.ref for p in snapshot.pods)}) if probe_pod else None
        with source.working("testing exec and DNS in a pod"):
            probed = probe(snapshot, change, partial(run_in_pod, source.connection), named, container)
    return source.named_in(verify_snapshot(snapshot, change, probed, source.namespace))


def coverage(source: Source, *taints: str | Taint, nodes: Nodes = DEFAULT_NODES) -> CoverageReport:
    """Which DaemonSet runs on which nodes, and what keeps it off the rest; as if the taints were there."""
    parsed, snapshot = nodes.taints(taints), source.read(COVERAGE_KINDS)
    return source.named_in(coverage_of_snapshot(snapshot, nodes.change(snapshot, parsed), source.namespace))


def ask_each(
    source: Source, contexts: Sequence[str], ask: Callable[[Source], R], fail_on: str = "error"
) -> Iterator[ClusterResult[R]]:
    """One question for several clusters at once. The answers are in the order in which they come."""

    def answer(context: str) -> ClusterResult[R]:
        try:
            with source.in_context(context) as cluster:
                report = ask(cluster)
        except TolerateError as error:
            return ClusterResult(context, NoAnswerError.exit_code, None, str(error))
        return ClusterResult(context, report.exit_code(fail_on), report, None)

    pool = ThreadPoolExecutor(_CLUSTERS_AT_ONCE)
    try:
        for done in as_completed([pool.submit(answer, context) for context in contexts]):
            yield done.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _with_history(source: Source, snapshot: Snapshot, ref: Ref | None) -> Snapshot:
    if source.files:
        return snapshot
    from tolerate.sources.cluster import with_history

    return with_history(source.api, snapshot, ref)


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


def _with_addon_health(report: _WithAddons, snapshot: Snapshot, source: Source) -> _WithAddons:
    """What the cluster showed still stands if AWS cannot be asked."""
    if not source.with_eks:
        return report
    eks = source.eks
    try:
        with ThreadPoolExecutor(8) as pool:
            addons = list(pool.map(eks.addon, eks.addon_names()))
    except NoAnswerError as error:
        verdict = f"{report.verdict} The add-ons were not seen."
        return replace(report, verdict=verdict, unseen=(*report.unseen, f"add-ons: {error}"))
    found: list[Finding] = list(addon_findings(snapshot, addons))
    if not found:
        return report
    # First, since the verdict may go on to call the change itself safe.
    verdict = f"Unhealthy in EKS: {some([finding.subject for finding in found])}. {report.verdict}"
    findings = (*report.findings, *found)
    # `why` puts the root cause first, whatever its severity.
    ordered = findings if isinstance(report, WhyReport) else worst_first(findings)
    return replace(report, verdict=verdict, findings=ordered)
