"""What Kubernetes leaves to chance: the order in which replacements come, their nodes, and a preemption's victims."""

from collections.abc import Sequence
from random import Random
from typing import TypeVar

from tolerate.kube.pods import Pod
from tolerate.scheduler.nodeindex import NodeSet
from tolerate.scheduler.scheduler import Scheduler
from tolerate.scheduler.scores import likely_nodes

T = TypeVar("T")


class Choices:
    """Favourable ones: the largest pod first, and the nodes in turn."""

    by_chance = False

    def shuffled(self, items: Sequence[T]) -> list[T]:
        return list(items)

    def varies(self) -> bool:
        """Whether something that may or may not happen does."""
        return False

    def among_first(self, item: T, items: Sequence[T], number: int) -> bool:
        """Whether the item is among the first few of an order that is chance."""
        return number > 0

    def is_last(self, pod: Pod) -> bool:
        return False

    def node(self, scheduler: Scheduler, pod: Pod, among: NodeSet) -> int | None:
        return scheduler.find(pod, among)


class Chance(Choices):
    """Any that the scheduler could make. With a `victim`, other pods go first and take the nodes that it needs."""

    by_chance = True

    def __init__(self, seed: int, victim: Pod | None) -> None:
        self._seed, self._random, self._victim = seed, Random(seed), victim

    def shuffled(self, items: Sequence[T]) -> list[T]:
        return self._random.sample(items, len(items))

    def varies(self) -> bool:
        return self._random.random() < self._seed % 3 / 2

    def among_first(self, item: T, items: Sequence[T], number: int) -> bool:
        return (items.index(item) + self._seed) % len(items) < number

    def is_last(self, pod: Pod) -> bool:
        return pod is self._victim

    def node(self, scheduler: Scheduler, pod: Pod, among: NodeSet) -> int | None:
        start, among = self._random.randrange(len(scheduler.index.nodes) or 1), likely_nodes(scheduler, pod, among)
        if self._victim and pod is not self._victim:
            wanted = scheduler.find(self._victim, among, start)
            if wanted is not None and scheduler.fits(pod, among & 1 << wanted):
                return wanted
        return scheduler.find(pod, among, start)
