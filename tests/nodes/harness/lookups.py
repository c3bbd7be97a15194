"""The DNS look-ups that a pod on each node makes without pause."""

from collections import Counter

from tests.nodes.harness.layout import NODES


class Lookups:
    """Counts from the moment when it is made."""

    def __init__(self, cluster):
        self._cluster = cluster
        self._start = {node.name: len(self._results(node.name)) for node in NODES}

    def counts(self):
        """For each node, how many were `answered` and how many `failed`."""
        return {node: Counter(self._results(node)[start:]) for node, start in self._start.items()}

    def wait_for_streak(self, result, length):
        """Until the latest look-ups of every node, all made from now on, have this result."""
        now = {node: len(self._results(node)) for node in self._start}
        self._cluster.wait_for(
            f"{length} {result} look-ups in a row on each node",
            lambda: all(self._results(node)[start:][-length:] == [result] * length for node, start in now.items()),
        )

    def assert_none_failed(self):
        # A loop that had stopped would fail none, and harm may come a little after the change.
        self.wait_for_streak("answered", 50)
        counts = self.counts()
        print("Look-ups:", {node: dict(count) for node, count in counts.items()})
        assert {node: count["failed"] for node, count in counts.items()} == dict.fromkeys(counts, 0)

    def _results(self, node):
        return self._cluster.kubectl("logs", "--namespace=default", f"lookups-{node}").split()
