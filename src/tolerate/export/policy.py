"""The admission policy and its binding."""

import shlex
from collections.abc import Sequence

from tolerate.analysis.policy import GROUP, policy_manifests, policy_name
from tolerate.export.entries import Context, Entry, File
from tolerate.export.spelling import as_yaml
from tolerate.model.controllers import Job, ReplicaSet

_ASSUMED_VERSION = f"{GROUP}/v1beta1"


def obstacle(entry: Entry, context: Context) -> str | None:
    if entry.field != "tolerations":
        return "the policy keeps only tolerations"
    if isinstance(entry.controller, Job | ReplicaSet):
        return f"the policy does not cover a {entry.controller.kind}"
    return None


def files(entries: Sequence[Entry], context: Context) -> list[File]:
    how = (
        "It adds the toleration whenever a workload's template is written, so run tolerate fix for the pods "
        "that run now. It replaces any earlier policy for this taint."
    )
    if context.policy_version is None:
        how += (
            f" The cluster is not known to serve it. It is written as {_ASSUMED_VERSION}, which Kubernetes 1.34 "
            "and 1.35 serve behind the MutatingAdmissionPolicy feature gate; from 1.36, change that to v1."
        )
    found = []
    # Two taints can share a toleration, and so a policy.
    for name, taint in {policy_name(taint): taint for entry in entries for taint in entry.taints}.items():
        covered = [entry for entry in entries if name in map(policy_name, entry.taints)]
        refs = (entry.workload.ref for entry in covered)
        manifests = policy_manifests(taint, refs, context.policy_version or _ASSUMED_VERSION)
        command = shlex.join(["kubectl", "apply", "-f", context.path(f"{name}.policy.yaml")])
        found.append(File(f"{name}.policy.yaml", as_yaml(*manifests), covered, how, command))
    return found
