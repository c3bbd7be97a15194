"""Names, addresses and files on which the test and the processes in the namespaces agree."""

import json
from pathlib import Path
from typing import NamedTuple

API_SERVER = "10.200.0.1"
API_PORT = 6443
SERVICE_RANGE = "10.96.0.0/16"
CLUSTER_DNS = "10.96.0.10"


class Node(NamedTuple):
    name: str
    address: str
    pod_range: str


NODES = (Node("gpu-1", "10.200.0.11", "10.244.1.0/24"), Node("gpu-2", "10.200.0.12", "10.244.2.0/24"))

# Relative to the cluster's folder: the working directory, and the only place on disk that can be written.
IMAGES = Path("images")
AUTHORITY = Path("certificates/apiserver.crt")
API_SERVER_READY = Path("api-server-ready")


def kubeconfig_of(user):
    return Path(f"{user}.kubeconfig")


def write_kubeconfig(user, token):
    cluster = {"server": f"https://{API_SERVER}:{API_PORT}", "certificate-authority": str(AUTHORITY.absolute())}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "nodes", "cluster": cluster}],
        "users": [{"name": user, "user": {"token": token}}],
        "contexts": [{"name": "nodes", "context": {"cluster": "nodes", "user": user}}],
        "current-context": "nodes",
    }
    kubeconfig_of(user).write_text(json.dumps(config))
