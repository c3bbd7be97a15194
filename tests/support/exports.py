"""What the tests of exports share: awkward input, and the real tools that read the output."""

import os

import yaml

from tests.support.command import run
from tests.support.objects import daemonset, deployment
from tolerate.sandbox import binaries

# Text that some format would take for a boolean, a number, a template or the end of a string.
AWKWARD = [
    *("true", "y", "No", "null", "~", "1e3", "0x1F", "0o7", "010", "1_000", "1.10", "2026-01-01", "12:30", ".inf"),
    *('a"b', "a'b", "${path.module}", "$${x}", "%{ if x }", "$%{", "`${1}`", "{{ .x }}", "a\\", "a\nb: c", "\b\f"),
    *("# no", "*/", "é\u2028x", "\U0001f680"),
]
AWKWARD_TOLERATIONS = [{"key": text, "operator": "Equal", "value": text} for text in AWKWARD]
AWKWARD_TAINT = "y=1e3:NoExecute"
AWKWARD_ADDED = {"key": "y", "operator": "Equal", "value": "1e3", "effect": "NoExecute"}


def from_chart(workload, chart, release=None, component=None):
    """The workload with the labels that `helm template` would give it."""
    labels = {"helm.sh/chart": f"{chart}-1.2.3", "app.kubernetes.io/managed-by": "Helm"}
    labels |= {"app.kubernetes.io/instance": release} if release else {}
    labels |= {"app.kubernetes.io/component": component} if component else {}
    return workload | {"metadata": workload["metadata"] | {"labels": workload["metadata"]["labels"] | labels}}


def critical(name, replicas=1, **fields):
    return deployment(name, replicas, priority_class_name="system-cluster-critical", **fields)


def awkward_workloads():
    """An add-on and a chart's DaemonSet."""
    agent = daemonset("true/1e3", tolerations=AWKWARD_TOLERATIONS)
    return [critical("kube-system/coredns", tolerations=AWKWARD_TOLERATIONS), from_chart(agent, "fluent-bit", "y")]


def documents(text):
    return [document for document in yaml.load_all(text, yaml.CSafeLoader) if document]


def tolerations_by_ref(manifests):
    return {
        f"{item['kind']}/{item['metadata'].get('namespace', 'default')}/{item['metadata']['name']}": (
            item["spec"]["template"]["spec"].get("tolerations") or []
        )
        for item in manifests
        if "template" in item.get("spec", {})
    }


def succeed(*command, env=None, **options):
    result = run(command, env=os.environ | (env or {}), **options)
    assert result.code == 0, result.stdout + result.stderr
    return result.stdout


def kustomize_build(folder, base, **settings):
    """`base` (YAML) with the Component in `folder/out`."""
    (folder / "base.yaml").write_text(base)
    overlay = {"resources": ["base.yaml"], "components": ["out"], **settings}
    (folder / "kustomization.yaml").write_text(yaml.safe_dump(overlay))
    return succeed(binaries.program("kustomize", "5"), "build", folder)
