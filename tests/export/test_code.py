"""The generated code, through the TypeScript compiler, Pulumi's SDK and OpenTofu with the real providers."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.support.command import run
from tests.support.exports import (
    AWKWARD_ADDED,
    AWKWARD_TAINT,
    AWKWARD_TOLERATIONS,
    awkward_workloads,
    documents,
    succeed,
    tolerations_by_ref,
)
from tests.support.objects import cronjob, deployment, pod_affinity
from tolerate.sandbox import binaries

pytestmark = pytest.mark.tools

PACKAGES = ["@pulumi/kubernetes@4.34.2", "@pulumi/pulumi@3.200.0", "typescript@5.9.3", "@types/node@20"]
# Runs a compiled program under Pulumi's mocks, and prints each resource as it would reach the engine.
RECORDER = """
const pulumi = require("@pulumi/pulumi");
const seen = [];
pulumi.runtime.setMocks({
  newResource: ({ type, name, inputs }) => (seen.push({ type, inputs }), { id: name, state: inputs }),
  call: () => ({}),
}).then(() => require(process.argv[1]));
process.on("exit", () => require("fs").writeFileSync(process.argv[2], JSON.stringify(seen)));
"""
RESOURCES = """
terraform {
  required_providers {
    aws  = { source = "registry.terraform.io/hashicorp/aws" }
    helm = { source = "registry.terraform.io/hashicorp/helm" }
  }
}
resource "aws_eks_addon" "each" {
  for_each             = local.tolerations_addon_values
  cluster_name         = "example"
  addon_name           = each.key
  configuration_values = each.value
}
resource "aws_eks_addon" "dns" {
  cluster_name         = "example"
  addon_name           = "coredns"
  configuration_values = local.affinity_addon_values["coredns"]
}
resource "helm_release" "moco" {
  name   = "moco"
  chart  = "moco"
  values = ["{}", local.tolerations_helm_values["moco-system/moco"]]
}
"""


@pytest.fixture(scope="session")
def node_modules():
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tolerate" / "pulumi-types"
    marker = folder / ".complete"
    if not marker.exists() or marker.read_text() != str(PACKAGES):
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        succeed("npm", "install", "--prefix", folder, "--ignore-scripts", "--no-audit", *PACKAGES, timeout=600)
        marker.write_text(str(PACKAGES))
    return folder / "node_modules"


@pytest.fixture
def tofu(out, tmp_path):
    """It finds providers only in the local cache, and so contacts no registry."""
    (settings := tmp_path / "tofurc").touch()
    env = {"TF_CLI_CONFIG_FILE": str(settings)}
    program = binaries.program("tofu", "1", "opentofu")
    return lambda *arguments, **options: succeed(program, *arguments, env=env, cwd=out, **options)


def test_the_typescript_type_checks_and_declares_the_partial_manifests(export, corpus, out, node_modules):
    manifests = [corpus("cert-manager", "ebs-csi", "datadog"), awkward_workloads()]
    manifests += [cronjob('q"`${1}', priority_class_name="system-cluster-critical")]
    web = deployment("web", 2, affinity=pod_affinity("web"))
    for form in ("pulumi", "server-side"):
        export(form, manifests, command=("fix", AWKWARD_TAINT))
        export(form, web, command=("spread", "deploy/web"))
    (out / "node_modules").symlink_to(node_modules)
    (out / "index.ts").write_text('import "./tolerations";\nimport "./affinity";\n')
    # The compiler must be able to object, or its silence proves nothing.
    (out / "wrong.ts").write_text((out / "affinity.ts").read_text().replace("topologyKey", "topology"))

    flags = ["--strict", "--skipLibCheck", "--module", "commonjs", "--target", "es2020", "--types", "node"]
    compiler = [shutil.which("node"), node_modules / "typescript/bin/tsc", *flags]
    errors = run([*compiler, "index.ts", "wrong.ts"], env={}, cwd=out, timeout=300).stdout
    assert {line.partition("(")[0] for line in errors.splitlines() if not line.startswith(" ")} == {"wrong.ts"}

    succeed("node", "-e", RECORDER, out / "index.js", out / "seen.json", cwd=out)
    seen = json.loads((out / "seen.json").read_text())
    providers = [each["inputs"] for each in seen if each["type"] == "pulumi:providers:kubernetes"]
    assert [provider["enableServerSideApply"] for provider in providers] == ["true", "true"]
    patches = [each["inputs"] for each in seen if each["type"].endswith("Patch")]
    assert all(patch["metadata"].pop("annotations") == {"pulumi.com/patchForce": "true"} for patch in patches)
    partial = [item for path in out.glob("*.server-side.yaml") for item in documents(path.read_text())]
    assert len(patches) == len(partial)
    assert all(patch in partial for patch in patches)
    assert tolerations_by_ref(patches)["DaemonSet/true/1e3"] == [AWKWARD_ADDED, *AWKWARD_TOLERATIONS]


def test_the_terraform_validates_against_the_providers(export, corpus, out, tofu):
    export("terraform", corpus())
    export("terraform", corpus("coredns"), command=("spread", "Deployment/kube-system/coredns"))
    tofu("fmt", "-check", "-diff")
    (out / "main.tf").write_text(RESOURCES)
    providers = {"terraform-provider-aws": "6", "terraform-provider-helm": "3"}
    folders = [binaries.program(name, version).parents[1] / "plugins" for name, version in providers.items()]
    tofu("init", *(f"-plugin-dir={folder}" for folder in folders))
    assert json.loads(tofu("validate", "-json"))["diagnostics"] == []


def test_the_terraform_evaluates_to_the_same_text(export, out, tofu):
    export("terraform", awkward_workloads(), command=("fix", AWKWARD_TAINT))
    asked = (
        '[jsondecode(local.tolerations_addon_values["coredns"]), yamldecode(local.tolerations_helm_values["true/y"])]'
    )
    (out / "main.tf").write_text(f'output "values" {{ value = {asked} }}')
    tofu("apply", "-auto-approve")
    expected = {"tolerations": [AWKWARD_ADDED, *AWKWARD_TOLERATIONS]}
    assert json.loads(tofu("output", "-json", "values")) == [expected, expected]
