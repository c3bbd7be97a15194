"""Process 1 of the cluster: a bridge with no way out, the control plane, and the nodes. All end when it does."""

import os
import secrets
from pathlib import Path
from threading import Thread

from tests.nodes.harness import layout
from tests.nodes.harness.cgroups import Cgroup
from tests.nodes.harness.commands import run, start, stay, succeeds, wait_for
from tests.nodes.harness.isolation import isolate_cluster, unshared
from tests.nodes.harness.layout import API_SERVER, NODES
from tolerate.sandbox.control_plane import write_certificate

ETCD = "http://127.0.0.1:2379"
TOKENS = Path("tokens.csv")
SIGNING_KEY = Path("service-accounts.key")


def end_with_stdin():
    os.read(0, 1)
    os._exit(0)


def create_bridge():
    run("ip link set lo up")
    run("ip link add name cluster up type bridge")
    run(f"ip address add {API_SERVER}/24 dev cluster")


def create_users():
    users = [("admin", "admin", "system:masters")]
    users += [(node.name, f"system:node:{node.name}", "system:nodes") for node in NODES]
    with TOKENS.open("w") as tokens:
        for name, user, group in users:
            token = secrets.token_hex()
            print(token, user, name, group, sep=",", file=tokens)
            layout.write_kubeconfig(name, token)
    write_certificate(Path(os.devnull), SIGNING_KEY)


def start_node(node):
    cgroup = Cgroup(node.name)
    cgroup.create()
    pid = start(node.name, unshared("node", node.name), preexec_fn=cgroup.join).pid
    ours = Path("/proc/self/ns/net").readlink()
    wait_for(f"the network namespace of {node.name}", lambda: Path(f"/proc/{pid}/ns/net").readlink() != ours)
    run(f"ip link add {node.name} type veth peer name eth0 netns {pid}")
    run(f"ip link set {node.name} master cluster up")
    run(f"ip route add {node.pod_range} via {node.address}")


def start_control_plane():
    etcd = {"data-dir": "/run/etcd", "listen-client-urls": ETCD, "advertise-client-urls": ETCD}
    start("etcd", ["etcd"], etcd)
    api_server = {
        "advertise-address": API_SERVER,
        "authorization-mode": "Node,RBAC",
        "bind-address": API_SERVER,
        "cert-dir": layout.AUTHORITY.parent,
        "etcd-servers": ETCD,
        "kubelet-preferred-address-types": "InternalIP",
        "secure-port": layout.API_PORT,
        "service-account-issuer": "https://kubernetes.default.svc",
        "service-account-key-file": SIGNING_KEY,
        "service-account-signing-key-file": SIGNING_KEY,
        "service-cluster-ip-range": layout.SERVICE_RANGE,
        "token-auth-file": TOKENS,
    }
    start("kube-apiserver", ["kube-apiserver"], api_server)
    wait_for("the API server", lambda: succeeds("kubectl get --raw /readyz"))
    client = {"kubeconfig": layout.kubeconfig_of("admin"), "leader-elect": "false", "secure-port": 0}
    accounts = {"root-ca-file": layout.AUTHORITY, "service-account-private-key-file": SIGNING_KEY}
    start("kube-controller-manager", ["kube-controller-manager"], client | accounts)
    start("kube-scheduler", ["kube-scheduler"], client)
    layout.API_SERVER_READY.touch()


def main():
    isolate_cluster()
    Thread(target=end_with_stdin, daemon=True).start()
    create_bridge()
    create_users()
    for node in NODES:
        start_node(node)
    start_control_plane()
    stay()


if __name__ == "__main__":
    main()
