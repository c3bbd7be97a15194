"""`check`: what a change to the nodes will break."""

from collections.abc import Callable, Iterator, Mapping
from difflib import get_close_matches

from tolerate.analysis.impact.fate import Fate
from tolerate.analysis.impact.findings import ImpactFindings
from tolerate.analysis.impact.forecast import Forecast
from tolerate.analysis.impact.scenario import Scenario
from tolerate.analysis.packing import packing_findings
from tolerate.analysis.planning.fix import reason_to_tolerate
from tolerate.analysis.planning.unfinished import unfinished_changes
from tolerate.analysis.preflight.architectures import architecture_findings, unproven_images
from tolerate.analysis.preflight.budgets import Budgets
from tolerate.analysis.preflight.daemons import missing_daemons
from tolerate.analysis.preflight.karpenter import karpenter_findings
from tolerate.analysis.preflight.start_up import stuck_start_up_taints
from tolerate.analysis.preflight.webhooks import Webhooks
from tolerate.analysis.roles import roles_of
from tolerate.analysis.vouching import Vouching
from tolerate.model.errors import InputError
from tolerate.model.findings import Finding, Remedy, worst_first
from tolerate.model.images import Platforms
from tolerate.model.impacts import CheckReport
from tolerate.model.pods import Pod
from tolerate.model.snapshot import Snapshot
from tolerate.model.taints import LOCK
from tolerate.model.wording import count

# Looks images up in their registries.
Inspector = Callable[[set[str]], Mapping[str, Platforms]]


def check(
    snapshot: Snapshot, scenario: Scenario, namespace: str | None = None, inspect: Inspector | None = None
) -> CheckReport:
    if not (snapshot.workloads or snapshot.taken or snapshot.unreadable):
        raise InputError("The input holds no workloads or pods, so there is nothing to check.")
    roles = roles_of(snapshot)
    forecast = Forecast(snapshot, roles, scenario)
    fates = [fate for ref, fate in forecast.fates.items() if namespace in (None, ref.namespace)]
    # What others depend on comes first, and applications last.
    ordered = sorted(fates, key=lambda fate: fate.role.stage if fate.role else float("inf"))
    describe = ImpactFindings(forecast)
    budgets = Budgets(forecast)
    webhooks = Webhooks(forecast, budgets)
    of_images, unverified = _architectures(forecast, namespace, inspect)
    found = [
        *karpenter_findings(forecast),
        *webhooks.blocking(),
        *stuck_start_up_taints(forecast),
        *missing_daemons(forecast),
        *(finding for fate in ordered for finding in describe.of(fate)),
        *budgets.blocking(),
        *of_images,
        *unfinished_changes(snapshot.workloads.values()),
        *_near_keys(snapshot, scenario),
        *describe.autoscaler(),
        *packing_findings(snapshot, roles),
    ]
    findings = worst_first(finding for finding in found if finding.concerns(namespace))
    unseen = (*snapshot.unseen, *_lacking(snapshot, fates), *webhooks.unseen(), *_doubts(fates), *unverified)
    return CheckReport(
        verdict=_verdict(scenario, fates, findings, bool(unseen)),
        scope=scenario.scope,
        unseen=unseen,
        findings=findings,
        workloads=tuple(map(forecast.impact, fates)),
        next_command=_next_command(forecast, fates, findings, namespace),
    )


def _architectures(
    forecast: Forecast, namespace: str | None, inspect: Inspector | None
) -> tuple[list[Finding], list[str]]:
    nodes = forecast.index.elastic or (forecast.index.all if inspect else 0)
    unproven = [each for each in unproven_images(forecast, nodes) if namespace in (None, each.ref.namespace)]
    inspected = inspect({image for each in unproven for image in each.images}) if inspect else None
    return architecture_findings(forecast, unproven, inspected)


def _next_command(
    forecast: Forecast, fates: list[Fate], findings: tuple[Finding, ...], namespace: str | None
) -> str | None:
    scenario, narrowed = forecast.scenario, ("-n", namespace) if namespace else ()
    vouching = Vouching(forecast.snapshot)
    needs = ((fate, taint) for fate in fates for taint in scenario.taints if reason_to_tolerate(forecast, fate, taint))
    if any(not forecast.snapshot.nodes or vouching.holds(fate.workload, taint) for fate, taint in needs):
        return scenario.command("fix", *narrowed)
    intolerant = [f for f in findings if f.severity == "error" and f.remedy.action == "tolerate"]
    # `fix --add` tolerates a pool's lasting taints, and leaves its start-up taints alone.
    if scenario.added and not scenario.taints and any(f.code != "start-up-taint-will-stay" for f in intolerant):
        return scenario.command("fix", *narrowed)
    unproven = [finding for finding in findings if finding.code == "architecture-unproven"]
    # Otherwise the cure is not a command, and what follows it is another look.
    again = scenario.command("check", *narrowed) if any(f.severity != "info" for f in findings) else None
    return next((finding.remedy.command for finding in (*intolerant, *unproven) if finding.remedy.command), again)


def _verdict(scenario: Scenario, fates: list[Fate], findings: tuple[Finding, ...], incomplete: bool) -> str:
    title = scenario.title
    failing = {finding.subject for finding in findings if finding.severity == "error"}
    system = sum(1 for fate in fates if fate.role and str(fate.workload.ref) in failing)
    hurt = sum(1 for fate in fates if not fate.role and fate.outcome in ("down", "degraded", "loops", "fragile"))
    evicted = sum(len(fate.evictions) for fate in fates)
    tail = f" It evicts {count(evicted, 'pod')}." if evicted else ""
    victims = [count(number, noun) for number, noun in ((system, "system workload"), (hurt, "application")) if number]
    if failing:
        harm = f"breaks {' and '.join(victims)}" if victims else f"runs into {count(len(failing), 'problem')}"
        return f"Not safe: {title} {harm}.{tail}"
    if incomplete:
        return f"No full answer: nothing seen says that {title} breaks a system workload, but not all was seen.{tail}"
    if hurt:
        return f"System workloads survive {title}, but it breaks {victims[0]}.{tail}"
    if warnings := sum(finding.severity == "warning" for finding in findings):
        return f"System workloads survive {title}, with {count(warnings, 'warning')}.{tail}"
    return f"Safe: every system workload survives {title}.{tail}"


def _lacking(snapshot: Snapshot, fates: list[Fate]) -> Iterator[str]:
    """What a dump left out. Plain manifests have neither nodes nor pods, and need neither."""
    if snapshot.taken is None and not snapshot.nodes and any(pod.spec.node_name for pod in snapshot.pods):
        yield "nodes: the input has running pods but no nodes; add `kubectl get nodes -o json`"
    if snapshot.taken is None and snapshot.nodes and not snapshot.saw(Pod) and not all(f.judged for f in fates):
        yield "pods: the input has nodes but no pods; add `kubectl get pods -A -o json`"


def _doubts(fates: list[Fate]) -> Iterator[str]:
    for fate in fates:
        if fate.doubts and fate.outcome != "down":
            yield f"{fate.workload.ref}: placement is not modelled, since {fate.doubts[0]}"


def _near_keys(snapshot: Snapshot, scenario: Scenario) -> Iterator[Finding]:
    carried = {taint.key: taint for node in snapshot.nodes for taint in node.taints}
    for taint in scenario.taints:
        if taint != LOCK and taint.key not in carried and not scenario.flags:
            for key in get_close_matches(taint.key, carried, 1, 0.9):
                yield Finding(
                    code="taint-near-miss",
                    severity="warning",
                    subject=str(taint),
                    message=f"No node carries this taint, but some carry {carried[key]}. Is it misspelt?",
                    remedy=Remedy("review", str(taint), "Check the spelling, or name the nodes with -l."),
                )
