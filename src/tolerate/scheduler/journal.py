"""The log of pods arriving on nodes and leaving them, from which each placement rule keeps its own counts."""

from tolerate.kube.pods import Pod

# A pod, its node's position, and +1 for arriving or -1 for leaving.
Entry = tuple[Pod, int, int]


class Reader:
    """Follows a growing log. A rule that no pod uses is never read, and so costs nothing."""

    def __init__(self, entries: list[Entry]) -> None:
        self._entries = entries
        self._read = 0

    def news(self) -> list[Entry]:
        fresh = self._entries[self._read :]
        self._read += len(fresh)
        return fresh
