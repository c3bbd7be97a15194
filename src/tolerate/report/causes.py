"""Findings by their cause, so that a report has one entry for each cause and not for each victim."""

from collections.abc import Iterable
from itertools import dropwhile, takewhile
from typing import NamedTuple

from tolerate.kube.taints import NO_EXECUTE, Taint
from tolerate.platforms.locks import LOCKS
from tolerate.results.commands import words_of
from tolerate.results.findings import Finding

_ALIASES = {lock.alias: taint for taint, lock in LOCKS.items()}


class Cause(NamedTuple):
    findings: list[Finding]
    # The taints that their workloads do not tolerate; none for any other cause.
    taints: tuple[Taint, ...] = ()


def by_cause(findings: Iterable[Finding]) -> list[Cause]:
    """In the order of their first findings. Findings share a cause if the same taints, or remedy, are behind them."""
    paired = [(each, () if each.severity == "info" else _taints_to_fix(each.remedy.command)) for each in findings]
    evicting = {each.remedy.target: taints for each, taints in paired if any(t.effect == NO_EXECUTE for t in taints)}
    causes: dict[object, Cause] = {}
    for finding, own in paired:
        # A replacement that other taints keep pending, or a Service with no endpoints, follows from the eviction.
        follows = finding.subject != finding.remedy.target and (own or finding.remedy.action == "investigate")
        taints = evicting.get(finding.remedy.target, own) if follows else own
        key = taints or (finding.severity, finding.code, finding.remedy.text)
        causes.setdefault(key, Cause([], taints)).findings.append(finding)
    return list(causes.values())


def _taints_to_fix(suggested: str | None) -> tuple[Taint, ...]:
    """The TAINT arguments of a `tolerate fix`; none for any other command."""
    if not (suggested and suggested.startswith("tolerate fix ")):
        return ()
    # The connection flags go before them, and every other flag after.
    words = dropwhile(lambda word: word.startswith("--"), words_of(suggested)[2:])
    return tuple(map(_taint, takewhile(lambda word: not word.startswith("-"), words)))


def _taint(word: str) -> Taint:
    """Unlike `parse_taint`, it refuses nothing: a node can have a misspelt lock."""
    pair, _, effect = word.rpartition(":")
    key, _, value = pair.partition("=")
    return _ALIASES.get(word) or Taint(key, value, effect)
