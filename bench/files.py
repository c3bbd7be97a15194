"""Commands on dumps: against jq, and against themselves on a tenth of the input."""

import json
import tempfile
import textwrap
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec
import yaml

from bench import clusters
from bench.clusters import SELECTOR, TAINT
from bench.timing import TOLERATE, heading, row, timed
from tests.support.objects import ZONE

POOL = Path(__file__).parents[1] / "examples/karpenter/nodepool.yaml"
CHECK = ["check", TAINT, "-l", SELECTOR]


class Dump(NamedTuple):
    path: Path
    shape: str
    pods: int
    evicted: int


@contextmanager
def written(pods, shape="mixed", form="json"):
    """Laid out as kubectl does: one List, indented, with sorted keys."""
    with tempfile.TemporaryDirectory() as folder:
        path, tainted, written_pods, evicted = Path(folder, f"dump.{form}"), set(), 0, 0
        with path.open("w") as file:
            file.write('{\n    "apiVersion": "v1",\n    "items": [\n' if form == "json" else "apiVersion: v1\nitems:\n")
            for index, item in enumerate(clusters.dump(pods, shape=shape)):
                if item["kind"] == "Node" and item["metadata"]["labels"]["pool"] == "compute":
                    tainted.add(item["metadata"]["name"])
                written_pods += item["kind"] == "Pod"
                evicted += item["kind"] == "Pod" and clusters.is_evicted(item, tainted)
                text = msgspec.json.encode(item, order="sorted")
                if form == "json":
                    file.write(
                        ",\n" * bool(index) + textwrap.indent(msgspec.json.format(text, indent=4).decode(), " " * 8)
                    )
                else:
                    yaml.dump([json.loads(text)], file, yaml.CSafeDumper)
            file.write('\n    ],\n    "kind": "List"\n}\n' if form == "json" else "kind: List\n")
        yield Dump(path, shape, written_pods, evicted)


def evicts(number):
    return lambda result: f"It evicts {number:,} pods".encode() in b" ".join(result.output.split())


def evictions_in(report):
    return sum(len(each["evictions"]) for each in json.loads(report)["workloads"])


def says(words):
    return lambda result: result.code in (0, 1, 3) and words.encode() in result.output


def commands(dump):
    """Each with the test of its answer."""
    out = ["--dir", dump.path.parent / "out"]
    # Some unique nodes have a taint of their own, which keeps this DaemonSet off.
    unhealthy = "dcgm-exporter" if dump.shape == "unique-nodes" else "Nothing is unhealthy"
    # How many workloads each format can express.
    exports = {"helm": 2, "eks-addon": 2, "terraform": 4}
    exports |= dict.fromkeys(("kustomize", "server-side", "pulumi", "policy", "auto"), 7)
    return {
        "check": (CHECK, evicts(dump.evicted)),
        "check -o json": ([*CHECK, "-o", "json"], lambda result: evictions_in(result.output) == dump.evicted),
        "check -o html": ([*CHECK, "-o", "html"], says("</html>")),
        "check -o sarif": ([*CHECK, "-o", "sarif"], says("workload-down")),
        "check --add": (["check", "--remove", SELECTOR, "--add", POOL], says("karpenter-missing")),
        "check, no change": (["check"], says("workloads on")),
        "coverage": (["coverage", TAINT, "-l", SELECTOR], says("dcgm-exporter")),
        "why": (["why"], says(unhealthy)),
        "why REF": (["why", "Pod/team-0/service-0-0"], says("service-0-0")),
        "verify": (["verify", TAINT, "-l", SELECTOR, "--no-probe"], says("dcgm-exporter")),
        "fix --dry-run": (["fix", "sunk", "--dry-run"], says("Planned: 7")),
        "spread --dry-run": (["spread", "Deployment/kube-system/coredns", "--dry-run"], says("Planned: 1")),
        "snapshot": (["snapshot"], lambda result: result.output.count(b'"kind":"Pod","metadata"') == dump.pods),
    } | {
        f"--export {name}": (["fix", "sunk", "--export", name, *out], says(f"Planned: {n}"))
        for name, n in exports.items()
    }


def measure(dump, name, times=1):
    arguments, right = commands(dump)[name]
    return timed([TOLERATE, *arguments, "-f", dump.path], right, times=times, watch=True)


def largest():
    heading("5,000 nodes and 150,000 pods of JSON, a third of the nodes tainted")
    with written(150_000) as dump:
        ours = measure(dump, "check", 3)
        count = '[.items[] | select(.kind == "Pod")] | length'
        jq = timed(["jq", count, dump.path], lambda result: int(result.output) == dump.pods)
        row(f"`check -f`, {dump.path.stat().st_size / 2**30:.1f} GB; one `jq` pass", ours.seconds, jq.seconds, faster=2)
        row("its memory", ours.megabytes, 1024, unit="MB", at_most=1)
        row("its report", ours.output.count(b"\n"), 200, unit="lines", at_most=1)


def changes():
    heading("1,000 nodes and 30,000 pods: changes, against `check` with none")
    with written(30_000) as dump:
        plain = measure(dump, "check, no change", 3)
        tenth = f"pool=general,{ZONE}={clusters.ZONES[0]}"
        for flags, words in ((["--lose-each", "node"], "of 1,000"), (["--roll", tenth], "Rolls 112 of 1,000")):
            ours = timed([TOLERATE, "check", *flags, "-f", dump.path], says(words), times=3)
            row(f"`{flags[0]}`", ours.seconds, plain.seconds, at_most=4)


def growth():
    cases = [("mixed", "json", None), ("mixed", "yaml", ["check"])]
    some = ["check", "check --add", "check, no change", "coverage", "why", "verify", "fix --dry-run"]
    cases += [(shape, "json", some) for shape in ("unique-pods", "unique-nodes", "one-workload")]
    for shape, form, names in cases:
        pods = 3_000 if form == "json" else 1_000
        heading(f"Ten times the input: {10 * pods:,} pods against {pods:,}, {shape}, {form.upper()}")
        with written(pods, shape, form) as small, written(10 * pods, shape, form) as large:
            for name in names or commands(small):
                before, after = measure(small, name), measure(large, name)
                row(f"`{name}`", after.seconds, before.seconds, at_most=12)
                row("its memory", after.megabytes, before.megabytes, unit="MB", at_most=12)
