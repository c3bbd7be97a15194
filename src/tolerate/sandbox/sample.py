"""A small cluster in the manner of SUNK on EKS."""

from importlib.resources import files

import yaml

from tolerate.platforms.locks import LOCKS, parse_taint
from tolerate.sandbox.resources import Object

LOCK = parse_taint("sunk")


def sample() -> list[Object]:
    """Its manifests, for `Sandbox.create`."""
    text = files("tolerate.sandbox").joinpath("sample.yaml").read_text()
    items: list[Object] = yaml.safe_load(text)["items"]
    return items


def compute_nodes() -> list[str]:
    """The nodes that SUNK would lock."""
    nodes = [item["metadata"] for item in sample() if item["kind"] == "Node"]
    return [node["name"] for node in nodes if LOCKS[LOCK].node_label in node["labels"]]
