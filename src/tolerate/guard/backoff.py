"""When a workload may be repaired again."""

from dataclasses import dataclass

# Repairs that follow each other at once, before the owner is taken to be reverting them.
FREE_REPAIRS = 5
_FIRST_WAIT = 10
_LONGEST_WAIT = 600
# A repair that lasts this long ends the quarrel.
_PEACE = 600
_LONGEST_RETRY = 60


@dataclass
class Backoff:
    # How often its template has lost the toleration since a repair last held.
    reverts: int = 0
    # The generation that was last counted, since a workload is looked at many times in each.
    generation: int = 0
    held_until: float = 0
    failures: int = 0
    retry_at: float = 0

    def note_revert(self, generation: int, now: float) -> float:
        """Returns the seconds for which the guard now backs off; 0 for none, or if that is no news."""
        if generation == self.generation or now < self.held_until:
            self.generation = generation
            return 0
        self.reverts = 1 if now > self.held_until + _PEACE else self.reverts + 1
        self.generation, self.held_until = generation, now
        if self.reverts > FREE_REPAIRS:
            self.held_until += min(_FIRST_WAIT << min(self.reverts - FREE_REPAIRS - 1, 10), _LONGEST_WAIT)
        return self.held_until - now

    def note_result(self, failed: bool, now: float) -> None:
        self.failures = self.failures + 1 if failed else 0
        self.retry_at = now + min(0.5 * 2 ** min(self.failures, 10), _LONGEST_RETRY) if failed else 0
