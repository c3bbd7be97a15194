"""Why a pod gets no replacement that runs: nothing owns it, or the API server refuses it. Quotas apart."""

from collections.abc import Iterator

from tolerate.cluster.services import BIND
from tolerate.cluster.state import ClusterState
from tolerate.kube.admission import LimitRange, PriorityClass
from tolerate.kube.nodes import RuntimeClass
from tolerate.kube.pods import Pod
from tolerate.kube.storage import StorageClass
from tolerate.kube.taints import OUT_OF_SERVICE
from tolerate.kube.wording import some
from tolerate.kube.workloads import Workload
from tolerate.scheduler.admission import CRITICAL_PRIORITIES
from tolerate.scheduler.limits import limit_violations
from tolerate.scheduler.pod_security import enforced_level, security_violations
from tolerate.scheduler.rollouts import failing_revision
from tolerate.scheduler.volumes import free_volumes
from tolerate.simulate.impact import NeverReplaced

FREE_ITS_PODS = f"Once the node is surely off, delete it or taint it {OUT_OF_SERVICE}."
REPAIR_WEBHOOK = "Get that webhook answering first."
LET_IT_FINISH = "Let it finish first, or start it again afterwards."


def refusals(state: ClusterState, workload: Workload, new: Pod) -> Iterator[NeverReplaced]:
    snapshot, spec = state.snapshot, new.spec
    if workload.is_static:
        advice = "Join another control-plane node first, and remove one at a time."
        yield NeverReplaced("it is a static pod, which runs on its own node alone", advice)
    if workload.is_bare:
        yield NeverReplaced("it is a bare pod, so nothing recreates it", LET_IT_FINISH)
    maker, controller = workload.controller_of(new), workload.controller
    if maker and all(each.metadata.deletion_timestamp for each in (maker, controller or maker)):
        yield NeverReplaced(f"its {maker.kind} is being deleted", "Create it again if it is still needed.")
    if hook := state.services.surely_refusing(new) or state.services.surely_refusing(new, *BIND):
        yield NeverReplaced(f"the webhook {hook.webhook.name} is down, and refuses new pods", REPAIR_WEBHOOK)
    # Every cluster has Kubernetes' own two classes, so an input with none says nothing of the others.
    name = spec.priority_class_name
    if (
        name
        and name not in CRITICAL_PRIORITIES
        and snapshot.all(PriorityClass)
        and not snapshot.get(PriorityClass, name)
    ):
        yield NeverReplaced(f"its PriorityClass {name} does not exist", f"Create the PriorityClass {name} first.")
    if (name := spec.runtime_class_name) and snapshot.saw(RuntimeClass) and not snapshot.get(RuntimeClass, name):
        yield NeverReplaced(f"its RuntimeClass {name} does not exist", f"Create the RuntimeClass {name} first.")
    for claim in (volume.ephemeral.volume_claim_template.spec for volume in spec.volumes if volume.ephemeral):
        name = claim.storage_class_name or ""
        is_missing = name and snapshot.all(StorageClass) and not snapshot.get(StorageClass, name)
        if is_missing and not any(free_volumes(snapshot, name)):
            reason = f"the StorageClass {name} of its ephemeral volume does not exist"
            yield NeverReplaced(reason, f"Create the StorageClass {name} first.")
    for fault in limit_violations(spec, snapshot.within(LimitRange, new.namespace)):
        yield NeverReplaced(fault, "Give its template requests and limits that the LimitRange allows.")
    level = enforced_level(snapshot.namespaces.get(new.namespace, {}))
    level = "baseline" if level == "restricted" and snapshot.has_fewer_fields else level
    if controls := list(security_violations(spec, level)):
        reason = f"its namespace enforces the Pod Security level {level}, which refuses its new pods ({some(controls)})"
        yield NeverReplaced(reason, "Meet that level in its template, or change the namespace's enforce label.")


def broken_revision(workload: Workload) -> NeverReplaced | None:
    """For a pod that is made from the present template, and replaces one of an earlier template."""
    if not (pod := failing_revision(workload)):
        return None
    reason = f"its new pods come from the revision of {pod.name}, which has no ready pod"
    return NeverReplaced(reason, f"Get {pod.name} ready first, or roll that revision back.")
