"""A running `tolerate guard`, and what it leaves in the cluster."""

import re
import signal
import urllib.error
import urllib.request

from prometheus_client.parser import text_string_to_metric_families

from tests.support.cluster import wait_until


class Guard:
    def __init__(self, tolerate, log, *arguments, **options):
        self._log = log
        with log.open("w") as errors:
            self.process = tolerate.start("guard", *arguments, stderr=errors, **options)

    @property
    def log(self):
        return self._log.read_text()

    def wait_to_watch(self):
        wait_until(lambda: "Watching." in self.log or self.process.poll() is not None, 60)
        assert self.process.poll() is None, self.log
        self.url = re.search(r"http://\S+", self.log)[0]
        return self

    def fetch(self, path):
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(self.url + path) as reply:
                return reply.status, reply.read().decode()
        except urllib.error.HTTPError as refusal:
            return refusal.code, ""

    def metric(self, name, **labels):
        samples = (s for family in text_string_to_metric_families(self.fetch("/metrics")[1]) for s in family.samples)
        return sum(
            s.value for s in samples if s.name == f"tolerate_guard_{name}" and labels.items() <= s.labels.items()
        )

    def stop(self):
        """Its exit code. Whatever it had seen is written by then."""
        self.process.send_signal(signal.SIGTERM)
        self.process.communicate(timeout=60)
        return self.process.returncode


def events(cluster, reason):
    return cluster.list("Event", fields=f"reason={reason}")
