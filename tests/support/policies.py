"""The API server goes on applying a deleted admission policy for up to a second."""

import json

from tests.support.objects import daemonset, deployment


def await_no_policy(cluster):
    """Until an earlier test's policy no longer touches the usual workloads."""

    def mutated(item):
        path = cluster.box.resources.path(item["apiVersion"], item["kind"], "kube-system")
        created = json.loads(cluster.api.request("POST", path, item, {"dryRun": "All"}))
        return "tolerations" in created["spec"]["template"]["spec"]

    usual = [daemonset("kube-system/agent"), deployment("kube-system/coredns")]
    cluster.wait_until(lambda: not any(map(mutated, usual)))
