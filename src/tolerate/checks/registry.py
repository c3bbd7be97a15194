"""Every check and every cause, and the loops that run them. A module of this package registers its own on import."""

from collections.abc import Callable, Iterable
from enum import Enum, Flag, auto
from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from typing import NamedTuple, TypeVar

from tolerate import checks
from tolerate.cluster.pod_history import PodHistory
from tolerate.kube.kinds import IMPACT_KINDS, Kinds
from tolerate.kube.nodes import Node
from tolerate.kube.workloads import Workload
from tolerate.platforms.kinds import POOL_KINDS
from tolerate.results.findings import Diagnosis, Finding, Step, Steps, worst_first
from tolerate.simulate.simulation import Simulation

Judge = Callable[[Simulation], Iterable[Finding]]
Explain = TypeVar("Explain", bound=Callable[..., Steps])


class On(Flag):
    """The changes that a check has something to say about."""

    NO_CHANGE = auto()
    TAINTS = auto()
    # Nodes that are drained, lost, added or edited.
    NODES = auto()
    # Only what `verify` adds to the audit.
    VERIFY = auto()
    ANY_CHANGE = TAINTS | NODES
    ALWAYS = NO_CHANGE | ANY_CHANGE


class Check(NamedTuple):
    judge: Judge
    codes: tuple[str, ...]
    # Beside the kinds that every simulation reads.
    reads: Kinds
    on: On
    # Among findings of one severity, those of a lower rank come first.
    rank: int
    # It also reports what the causes find.
    diagnoses: bool


class About(Enum):
    """What a cause is asked about. The first four are states of a pod, and take its history."""

    ENDED = auto()
    UNBOUND = auto()
    MISPLACED = auto()
    FAILING = auto()
    WORKLOAD = auto()
    NODE = auto()


class Cause(NamedTuple):
    explain: Callable[..., Steps]
    codes: tuple[str, ...]
    # Beside the kinds that every simulation reads, and the subject's own Events and revisions.
    reads: Kinds
    # None for one that takes other arguments, and is called by name.
    about: About | None
    rank: int


_CHECKS: list[Check] = []
_CAUSES: list[Cause] = []


def check(
    *codes: str, reads: Kinds = (), on: On = On.ALWAYS, rank: int = 50, diagnoses: bool = False
) -> Callable[[Judge], Judge]:
    def register(judge: Judge) -> Judge:
        _CHECKS.append(Check(judge, codes, reads, on, rank, diagnoses))
        return judge

    return register


def cause(*codes: str, reads: Kinds = (), about: About | None = None, rank: int = 50) -> Callable[[Explain], Explain]:
    def register(explain: Explain) -> Explain:
        _CAUSES.append(Cause(explain, codes, reads, about, rank))
        return explain

    return register


@cache
def all_checks() -> list[Check]:
    for module in iter_modules(checks.__path__):
        import_module(f"{checks.__name__}.{module.name}")
    return sorted(_CHECKS, key=lambda each: (each.rank, each.judge.__name__))


@cache
def all_causes() -> list[Cause]:
    all_checks()
    return sorted(_CAUSES, key=lambda each: (each.rank, each.explain.__name__))


def all_codes() -> set[str]:
    return _cause_codes().union(*(each.codes for each in all_checks()))


@cache
def _cause_codes() -> set[str]:
    return {code for each in all_causes() for code in each.codes}


def kinds_read(on: On) -> Kinds:
    return _kinds(each for each in all_checks() if each.on & on)


def kinds_read_by_causes() -> Kinds:
    return _kinds(all_causes())


def _kinds(readers: Iterable[Check | Cause]) -> Kinds:
    return tuple(dict.fromkeys((*IMPACT_KINDS, *POOL_KINDS, *(kind for each in readers for kind in each.reads))))


def subject(taints: bool, nodes: bool) -> On:
    return (On.TAINTS if taints else On(0)) | (On.NODES if nodes else On(0)) or On.NO_CHANGE


def run(after: Simulation, on: On | None = None, without: Judge | None = None) -> tuple[Finding, ...]:
    """The findings, worst first; by default, of the checks for this change. What is unseen is noted on `after`."""
    on = on or subject(bool(after.change.taints), after.change.moves_nodes)
    findings = []
    for each in all_checks():
        for finding in each.judge(after) if each.on & on and each.judge is not without else ():
            declared = finding.code in each.codes or (each.diagnoses and finding.code in _cause_codes())
            assert declared, f"{each.judge.__name__} does not declare {finding.code}."
            findings.append(finding)
    return worst_first(findings)


def explain(about: About, state: Simulation, subject: PodHistory | Workload | Node) -> list[Step]:
    """The answer of the first cause, by rank, that has anything to say."""
    for each in all_causes():
        if each.about is about and (steps := list(each.explain(state, subject))):
            undeclared = {step.code for step in steps if isinstance(step, Diagnosis)}.difference(each.codes)
            assert not undeclared, f"{each.explain.__name__} does not declare {undeclared}."
            return steps
    return []
