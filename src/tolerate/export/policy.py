"""The admission policy and its binding."""

from collections.abc import Sequence

from tolerate.export.entries import Context, Entry, File
from tolerate.export.spelling import as_yaml
from tolerate.kube.controllers import Job, ReplicaSet
from tolerate.kube.taints import Taint
from tolerate.plan.policy import GROUP, policy_manifests, policy_name
from tolerate.results.commands import command
from tolerate.results.policies import StoredPolicy

_ASSUMED_VERSION = f"{GROUP}/v1beta1"


def obstacle(entry: Entry, context: Context) -> str | None:
    if entry.field != "tolerations":
        return "the policy keeps only tolerations"
    if isinstance(entry.controller, Job | ReplicaSet):
        return f"the policy does not cover a {entry.controller.kind}"
    return None


def files(entries: Sequence[Entry], context: Context) -> list[File]:
    # Two taints can share a toleration, and so a policy.
    taints = {policy_name(taint): taint for entry in entries for taint in entry.taints}
    return [_file(taint, entries, context) for taint in taints.values()]


def _file(taint: Taint, entries: Sequence[Entry], context: Context) -> File:
    name = policy_name(taint)
    stored = next((each for each in context.policies if each.name == name), None)
    covered = [entry for entry in entries if name in map(policy_name, entry.taints)]
    # Applying the file replaces the installed list, and must not take anyone's cover away.
    listed = stored.listed if stored else frozenset()
    refs = listed | {entry.workload.ref for entry in covered}
    manifests = policy_manifests(taint, refs, stored.api_version if stored else _ASSUMED_VERSION)
    apply = command("kubectl", "apply", "-f", context.path(f"{name}.policy.yaml"))
    return File(f"{name}.policy.yaml", as_yaml(*manifests), covered, _how(stored), apply, also=listed)


def _how(stored: StoredPolicy | None) -> str:
    how = "It acts whenever a workload's template is written, so run tolerate fix for the pods that run now."
    if stored is None or stored.unread:
        how += " It replaces any earlier policy for this taint, whose list of workloads was not read."
    elif stored.listed:
        how += " It also lists the workloads that the installed policy covers."
    if stored is None:
        how += (
            f" The cluster is not known to serve it. It is written as {_ASSUMED_VERSION}, which Kubernetes 1.34 "
            "and 1.35 serve behind the MutatingAdmissionPolicy feature gate; from 1.36, change that to v1."
        )
    return how
