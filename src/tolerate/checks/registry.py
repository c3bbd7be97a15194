"""Every check, and the one loop that runs them. A module of this package registers its checks when it is imported."""

from collections.abc import Callable, Iterable, Iterator
from enum import Flag, auto
from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from typing import NamedTuple

from tolerate import checks
from tolerate.kube.kinds import IMPACT_KINDS, Kinds
from tolerate.platforms.kinds import PLATFORM_KINDS
from tolerate.results.findings import Finding, worst_first
from tolerate.simulate.simulation import Simulation

Judge = Callable[[Simulation], Iterable[Finding]]


class On(Flag):
    """The changes that a check has something to say about."""

    NO_CHANGE = auto()
    TAINTS = auto()
    POOLS = auto()
    ANY_CHANGE = TAINTS | POOLS
    ALWAYS = NO_CHANGE | ANY_CHANGE


class Check(NamedTuple):
    judge: Judge
    codes: tuple[str, ...]
    # Beside the kinds that every simulation reads.
    reads: Kinds
    on: On
    # Among findings of one severity, those of a lower rank come first.
    rank: int


_REGISTERED: list[Check] = []


def check(*codes: str, reads: Kinds = (), on: On = On.ALWAYS, rank: int = 50) -> Callable[[Judge], Judge]:
    def register(judge: Judge) -> Judge:
        _REGISTERED.append(Check(judge, codes, reads, on, rank))
        return judge

    return register


@cache
def all_checks() -> list[Check]:
    for module in iter_modules(checks.__path__):
        import_module(f"{checks.__name__}.{module.name}")
    return sorted(_REGISTERED, key=lambda each: (each.rank, each.judge.__name__))


def kinds_read(on: On) -> Kinds:
    declared = (kind for each in all_checks() if each.on & on for kind in each.reads)
    return tuple(dict.fromkeys((*IMPACT_KINDS, *PLATFORM_KINDS, *declared)))


def subject(taints: bool, pools: bool) -> On:
    return (On.TAINTS if taints else On(0)) | (On.POOLS if pools else On(0)) or On.NO_CHANGE


def run(after: Simulation) -> tuple[Finding, ...]:
    """The findings that concern the state's namespace, worst first. What is unseen is noted on `after`."""
    return worst_first(finding for finding in _findings(after) if finding.concerns(after.namespace))


def _findings(after: Simulation) -> Iterator[Finding]:
    on = subject(bool(after.change.taints), bool(after.change.removed or after.change.added))
    for each in all_checks():
        if each.on & on:
            for finding in each.judge(after):
                assert finding.code in each.codes or not each.codes, (
                    f"{each.judge.__name__} does not declare {finding.code}."
                )
                yield finding
