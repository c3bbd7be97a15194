"""The cluster with real nodes, as tests use it."""

import json
from pathlib import Path

from tests.nodes.harness import layout
from tests.nodes.harness.layout import NODES
from tests.nodes.harness.lookups import Lookups
from tests.support.command import Tolerate

LOCK = "sunk.coreweave.com/lock=true:NoExecute"
SYSTEM = ("daemonset/aws-node", "daemonset/kube-proxy", "deployment/coredns")
_MANIFESTS = Path(__file__).parents[1] / "manifests"
# kube-proxy's init container sleeps while this file is on its node.
_SLOW_START = "/run/kube-proxy/slow"


class RealCluster:
    def __init__(self, namespaces):
        self.run, self.wait_for = namespaces.run, namespaces.wait_for
        self.wait_for("the API server", (namespaces.folder / layout.API_SERVER_READY).exists)
        self.wait_for("the nodes", lambda: len(self.list("nodes")) == len(NODES))
        self.wait_for("the service accounts", lambda: self.list("serviceaccounts", "--namespace=default"))
        self._apply("system.yaml")
        self._apply("clients.yaml")
        self.kubectl("wait", "--for=condition=Ready", "--timeout=120s", "--namespace=default", "pods", "--all")
        self._used = False

    def reset(self):
        """No lock, no guard, healthy system workloads that do not tolerate the lock, and a slow kube-proxy."""
        if self._used:
            self.on_each_node("rm", "-f", _SLOW_START)
            self.kubectl("delete", "daemonsets,deployments,replicasets,controllerrevisions", "--all", "--wait=false")
            self.kubectl("delete", "pods", "--all", "--grace-period=1", "--wait=false")
            self.wait_for("the old pods to go", lambda: not self.list("pods"))
            # In one request: kubectl would send five a second.
            self.kubectl("delete", "--raw=/api/v1/namespaces/kube-system/events")
            self.kubectl("taint", "nodes", "--all", "--overwrite", LOCK)
            self.kubectl("taint", "nodes", "--all", f"{LOCK}-")
            self._apply("system.yaml")
        self._used = True
        self.wait_for_rollouts()
        Lookups(self).wait_for_streak("answered", 10)
        self.on_each_node("touch", _SLOW_START)

    def tolerate(self, *arguments):
        result = self.run(*Tolerate.COMMAND, *arguments, timeout=300)
        print("$ tolerate", *arguments, f"\n{result.stderr}{result.stdout[:2000]}")
        return result

    def kubectl(self, *arguments, **options):
        """In kube-system, unless the arguments name another namespace."""
        return self._output("kubectl", "--namespace=kube-system", *arguments, **options)

    def on_each_node(self, *command):
        return [self._output(*command, node=node.name) for node in NODES]

    def list(self, *arguments):
        return json.loads(self.kubectl("get", *arguments, "--output=json"))["items"]

    def lock(self):
        self.kubectl("taint", "nodes", "--all", LOCK)

    def lock_and_see_it_evict(self):
        """Returns once the lock has evicted a pod on each node, so that what is left has survived it."""
        for node in NODES:
            spec = json.dumps({"spec": {"nodeName": node.name, "terminationGracePeriodSeconds": 1}})
            self.kubectl("run", node.name, "--image=localhost/pause:test", "--labels=victim=", f"--overrides={spec}")
        self.kubectl("wait", "--for=condition=Ready", "pods", "--selector=victim")
        self.lock()
        self.wait_for("the lock to evict", lambda: not self.list("pods", "--selector=victim"))

    def wait_for_rollouts(self, workloads=SYSTEM):
        for workload in workloads:
            self.kubectl("rollout", "status", "--timeout=100s", workload)

    def system_pods(self):
        return self.list("pods", "--selector=k8s-app")

    def containers(self):
        """The ID of each running container, by the name of its system pod. A pod on its way out has none."""
        return {
            pod["metadata"]["name"]: status["containerID"]
            for pod in self.system_pods()
            for status in pod["status"].get("containerStatuses", ())
            if "running" in status["state"] and "deletionTimestamp" not in pod["metadata"]
        }

    def tolerating(self):
        """The system workloads whose templates tolerate the lock."""
        return tuple(
            name
            for name, workload in zip(SYSTEM, self.list(*SYSTEM), strict=True)
            for toleration in workload["spec"]["template"]["spec"].get("tolerations", ())
            if toleration.get("key") == LOCK.partition("=")[0]
        )

    def _apply(self, name):
        self._output("kubectl", "apply", "--filename=-", stdin=(_MANIFESTS / name).read_text())

    def _output(self, *command, **options):
        result = self.run(*command, **options)
        assert result.code == 0, f"{command}: {result.stderr}"
        return result.stdout
