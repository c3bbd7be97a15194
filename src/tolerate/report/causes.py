"""Findings by their cause, so that a report has one entry for each cause and not for each victim."""

from collections.abc import Iterable
from typing import NamedTuple

from tolerate.kube.taints import NO_EXECUTE, Taint
from tolerate.results.findings import Finding


class Cause(NamedTuple):
    findings: list[Finding]
    # The taints that their workloads do not tolerate; none for any other cause.
    taints: tuple[Taint, ...] = ()


def by_cause(findings: Iterable[Finding]) -> list[Cause]:
    """In the order of their first findings. Findings share a cause if the same taints, or remedy, are behind them."""
    paired = [(each, () if each.severity == "info" else each.remedy.taints) for each in findings]
    evicting = {each.remedy.target: taints for each, taints in paired if any(t.effect == NO_EXECUTE for t in taints)}
    causes: dict[object, Cause] = {}
    for finding, own in paired:
        # A replacement that other taints keep pending, or a Service with no endpoints, follows from the eviction.
        follows = finding.subject != finding.remedy.target and (own or finding.remedy.action == "investigate")
        taints = evicting.get(finding.remedy.target, own) if follows else own
        key = taints or (finding.severity, finding.code, finding.remedy.text)
        causes.setdefault(key, Cause([], taints)).findings.append(finding)
    return list(causes.values())
