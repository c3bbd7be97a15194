"""Real projects' manifests from the shared folder, made safe for the sandbox."""

import yaml

from tests.support.objects import ZONE, node

# The files that hold the nine workloads of SUNK's runbook for EKS.
EKS = ("aws-node", "kube-proxy", "ebs-csi", "coredns", "cert-manager", "moco", "dcgm-exporter")


class Corpus:
    def __init__(self, folder):
        self.folder = folder

    def __call__(self, *names):
        """The manifests of the named files (without `.yaml`), or of all."""
        paths = [self.folder / f"{name}.yaml" for name in names] or sorted(self.folder.glob("*.yaml"))
        items = [item for path in paths for item in yaml.load_all(path.read_bytes(), yaml.CSafeLoader) if item]
        for item in items:
            # Nothing answers in the sandbox, so a webhook keeps its rules and policy but matches no request.
            for webhook in item.get("webhooks", ()):
                webhook["matchConditions"] = [{"name": "never", "expression": "false"}]
        return items

    @staticmethod
    def nodes(labels=None):
        """Three GPU nodes in three zones, on which every Linux workload of the corpus fits."""
        labels = {"node.kubernetes.io/instance-type": "p5.48xlarge", **(labels or {})}
        return [
            node(f"gpu-{n}", labels={ZONE: f"us-west-2{zone}", **labels}, cpu=192, memory="2Ti")
            for n, zone in enumerate("abc", 1)
        ]
