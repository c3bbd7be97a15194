"""Process 1 of a node: its network, containerd and the kubelet."""

import json
import os
import resource
import socket
import sys
from pathlib import Path

from tests.nodes.harness import layout
from tests.nodes.harness.commands import run, start, stay, succeeds, wait_for
from tests.nodes.harness.isolation import isolate_node
from tests.nodes.harness.layout import NODES

CONTAINERD = """\
version = 2
[plugins."io.containerd.grpc.v1.cri"]
disable_apparmor = true
restrict_oom_score_adj = true
sandbox_image = "localhost/pause:test"
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "{plugins}"
conf_dir = "/var/lib/cni/net.d"
"""
KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    # Only the cluster's own namespaces can reach it.
    "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
    "authorization": {"mode": "AlwaysAllow"},
    "cgroupDriver": "cgroupfs",
    "clusterDNS": [layout.CLUSTER_DNS],
    "clusterDomain": "cluster.local",
    "volumePluginDir": "/var/lib/volume-plugins",
    # An image that is deleted cannot be pulled again.
    "evictionHard": {"nodefs.available": "10%"},
    "imageGCHighThresholdPercent": 100,
    # It sets no sysctl, lowers no OOM score and raises no limit.
    "makeIPTablesUtilChains": False,
    "maxOpenFiles": resource.getrlimit(resource.RLIMIT_NOFILE)[1],
    "oomScoreAdj": 0,
    "protectKernelDefaults": True,
}


def join_network(node):
    wait_for("the link to the bridge", lambda: succeeds("ip link show eth0"))
    run("ip link set lo up")
    run("ip link set eth0 up")
    run(f"ip address add {node.address}/24 dev eth0")
    # A cluster IP needs some route before iptables sees it. The bridge's namespace has none onward.
    run(f"ip route add default via {layout.API_SERVER}")
    for other in set(NODES) - {node}:
        run(f"ip route add {other.pod_range} via {other.address}")
    Path("/proc/sys/net/ipv4/ip_forward").write_text("1")


def describe_pod_network(node):
    """The pod network's DaemonSet installs this file."""
    addresses = {"type": "host-local", "subnet": node.pod_range}
    bridge = {"type": "bridge", "bridge": "cni0", "hairpinMode": True, "isDefaultGateway": True, "ipam": addresses}
    Path("/var/lib/cni/net.d").mkdir(parents=True)
    Path("/run/pods.conflist").write_text(json.dumps({"cniVersion": "0.4.0", "name": "pods", "plugins": [bridge]}))


def start_containerd(node):
    config = Path("/run/containerd.toml")
    config.write_text(CONTAINERD.format(plugins=os.environ["CNI_PATH"]))
    start(f"{node.name}-containerd", ["containerd"], {"config": config})
    wait_for("containerd", lambda: succeeds("ctr version"))
    for archive in layout.IMAGES.glob("*.tar"):
        run("ctr --namespace k8s.io images import", archive)


def start_kubelet(node):
    config = Path("/run/kubelet.json")
    config.write_text(json.dumps(KUBELET))
    wait_for("the API server", layout.API_SERVER_READY.exists)
    flags = {"config": config, "kubeconfig": layout.kubeconfig_of(node.name).absolute(), "node-ip": node.address}
    start(f"{node.name}-kubelet", ["kubelet"], flags)


def main(name):
    isolate_node()
    node = next(node for node in NODES if node.name == name)
    socket.sethostname(name)
    join_network(node)
    describe_pod_network(node)
    start_containerd(node)
    start_kubelet(node)
    stay()


if __name__ == "__main__":
    main(sys.argv[1])
