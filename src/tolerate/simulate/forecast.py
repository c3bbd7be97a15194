"""A change played out: once with favourable choices and, where they could matter, again with others."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from tolerate.kube.base import Ref
from tolerate.scheduler.scores import scoring_cost
from tolerate.simulate.change import Loss, Roll
from tolerate.simulate.choices import Chance, Choices
from tolerate.simulate.drain import Blocked
from tolerate.simulate.impact import WorkloadImpact
from tolerate.simulate.run import Run, Runner
from tolerate.simulate.setup import Setup

# How much work the further runs may do in all, and the bounds on their number.
_PLACEMENTS, _FEWEST_RUNS, _MOST_RUNS = 6000, 2, 60
_WORST_FIRST = ("down", "degraded", "loops", "unknown", "moves", "fragile", "unaffected")


@dataclass
class Outlook:
    """A run, and what the scheduler's other choices would change."""

    run: Run
    # Some other run ends otherwise, for better or worse.
    varies: bool = False
    # Those of a run that does not finish, though this one does.
    may_block: list[Blocked] = field(default_factory=list)
    may_finish: bool = False


class Forecast:
    def __init__(self, setup: Setup) -> None:
        self.setup, self._runner, self._change = setup, Runner(setup), setup.change
        self._needed_by_chance: set[str] = set()
        self._firsts: dict[Loss | None, Run] = {}

    @cached_property
    def outlook(self) -> Outlook:
        return self._outlook(None, _PLACEMENTS)

    @cached_property
    def losses(self) -> dict[str, Outlook]:
        share = 4 * _PLACEMENTS // max(len(self._change.losses), 4)
        return {name: self._outlook(loss, share) for name, loss in self._change.losses.items()}

    @cached_property
    def impacts(self) -> Mapping[Ref, WorkloadImpact]:
        """Of every workload. Where domains are lost in turn, its worst."""
        found = dict(self.outlook.run.impacts)
        for outlook in self.losses.values():
            for ref, impact in outlook.run.impacts.items():
                if ref not in found or _severity(impact) < _severity(found[ref]):
                    found[ref] = impact
        return {ref: found.get(ref) or self.setup.impact(each) for ref, each in self.setup.snapshot.workloads.items()}

    @property
    def lacks_room(self) -> bool:
        """The favourable runs often show it, and then the others are spared."""

        def strands(runs: Iterable[Run]) -> bool:
            return any(impact.unplaced for run in runs for impact in run.impacts.values())

        return strands(map(self._first, (None, *self._change.losses.values()))) or strands(self._runs)

    @property
    def pools_needed(self) -> set[str]:
        """Those that launch a node, or would have to."""
        launchers = [run.launcher for run in self._runs]
        launching = {claim.offer.pool.ref for launcher in launchers for claim in launcher.claims}
        return launching.union(self._needed_by_chance, *(launcher.asked for launcher in launchers))

    @property
    def _runs(self) -> list[Run]:
        return [each.run for each in (self.outlook, *self.losses.values())]

    @cached_property
    def unlimited(self) -> Run:
        """As if no pool had a limit."""
        run = self.outlook.run
        return self._runner.run(Choices(), unlimited=True) if run.launcher.at_limit else run

    @cached_property
    def least_surge(self) -> int | None:
        """With which a roll that is blocked finishes, if no node is unavailable. None if no surge helps."""
        nodes = self._change.roll.nodes

        def finishes(surge: int) -> bool:
            return not self._runner.run(Choices(), roll=Roll(nodes, surge)).blocked

        # A wave that is larger evicts more at once, so the largest need not finish where a smaller one does.
        tried = [1 << power for power in range(len(nodes).bit_length())] + [len(nodes)]
        if (enough := next(filter(finishes, dict.fromkeys(tried)), None)) is None:
            return None
        return enough // 2 + 1 + bisect_left(range(enough // 2 + 1, enough), True, key=finishes)

    def _first(self, loss: Loss | None) -> Run:
        if loss not in self._firsts:
            self._firsts[loss] = self._runner.run(Choices(), loss)
        return self._firsts[loss]

    def _outlook(self, loss: Loss | None, placements: int) -> Outlook:
        first = self._first(loss)
        if not first.exposed:
            return Outlook(first)
        # Where harm is certain to be reported, further runs only add detail.
        fewest = 0 if first.does_harm else _FEWEST_RUNS if placements == _PLACEMENTS else 1
        number = min(max(placements // max(first.work * scoring_cost(self.setup.index), 1), fewest), _MOST_RUNS)
        asked = self.setup.scheduler.capacity.asked
        victims = sorted(first.exposed, key=lambda pod: (-asked(pod).get("cpu", 0), -asked(pod).get("memory", 0)))
        chances = (Chance(seed, None if seed % 2 else victims[seed // 2 % len(victims)]) for seed in range(number))
        runs = [first, *(self._runner.run(chance, loss) for chance in chances)]
        self._needed_by_chance |= {claim.offer.pool.ref for run in runs for claim in run.launcher.claims}
        return _compared(next((run for run in runs if not run.does_harm), first), runs, self.setup)


def _compared(shown: Run, runs: list[Run], setup: Setup) -> Outlook:
    outlook = Outlook(shown)
    for run in runs:
        outlook.varies |= _ending(run) != _ending(shown)
        outlook.may_block = outlook.may_block or ([] if shown.blocked else run.blocked)
        outlook.may_finish |= bool(shown.blocked) and not run.blocked
        for ref, other in run.impacts.items():
            if other.stranded or other.preempted:
                own = shown.impacts.setdefault(ref, setup.impact(other.workload))
                own.may_strand = max(own.may_strand, other.stranded - own.stranded)
                own.may_be_preempted |= bool(other.preempted) and other.has_gap and not own.has_gap
                own.needs_toleration |= other.needs_toleration and own.role is not None
                if own.may_strand and not own.failures:
                    own.failures, own.unplaced = other.failures, other.unplaced
            elif other.evictions and ref in shown.impacts and other.fewest_ready is not None:
                own = shown.impacts[ref]
                own.fewest_ready = min(own.fewest_ready or 0, other.fewest_ready)
    return outlook


def _ending(run: Run) -> object:
    return bool(run.blocked), {ref: impact.stranded for ref, impact in run.impacts.items() if impact.stranded}


def _severity(impact: WorkloadImpact) -> tuple[int, int, int]:
    return _WORST_FIRST.index(impact.outcome), -impact.stranded, impact.fewest_ready or 0
