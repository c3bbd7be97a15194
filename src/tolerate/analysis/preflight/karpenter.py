"""Whether Karpenter will be there to launch the nodes that the forecast counts on."""

import re
from collections.abc import Iterator

from tolerate.analysis.impact.fate import Fate
from tolerate.analysis.impact.forecast import Forecast
from tolerate.analysis.roles import CLUSTER_DNS, is_karpenter
from tolerate.analysis.services import uses_cluster_dns
from tolerate.model.findings import Finding, Remedy
from tolerate.model.pods import Pod
from tolerate.model.wording import some
from tolerate.model.workloads import Workload
from tolerate.rules.admission import new_pod

_FIXED_NODES = "a small managed node group, or a Fargate profile"
_CONTROLLER_IMAGE = re.compile(r"karpenter([/-]controller)?(:|@|$)")


def karpenter_findings(forecast: Forecast) -> Iterator[Finding]:
    needing = [pool.ref for pool in forecast.scenario.pools if pool.is_node_pool and not pool.auto_mode]
    controllers = [fate for fate in forecast.fates.values() if _is_controller(fate.workload)]
    pods_read = forecast.snapshot.saw(Pod)
    if needing and not any(not pods_read or any(pod.ready for pod in f.workload.pods) for f in controllers):
        state = f"{controllers[0].workload.ref} has no ready pod" if controllers else "Karpenter was not found"
        yield Finding(
            code="karpenter-missing",
            # Plain manifests need not be everything that the cluster runs.
            severity="error" if forecast.snapshot.nodes else "warning",
            subject=needing[0],
            message=f"{state}, so nothing launches the nodes of {some(needing)}.",
            remedy=Remedy("install", needing[0], f"Get Karpenter running first, on {_FIXED_NODES}."),
        )
    for fate in controllers:
        ref = str(fate.workload.ref)
        if _waits_for_karpenter(forecast, fate):
            yield Finding(
                code="karpenter-stranded",
                severity="error",
                subject=ref,
                message="Karpenter is left with no node that it may run on, and cannot launch one for itself.",
                evidence=tuple(str(misfit) for misfit in fate.misfits),
                remedy=Remedy("add-nodes", ref, f"Keep nodes that Karpenter does not manage: {_FIXED_NODES}."),
            )
        if needing and uses_cluster_dns(fate.workload.template.spec):
            yield from _deadlock(forecast, ref)


def _deadlock(forecast: Forecast, ref: str) -> Iterator[Finding]:
    servers = [fate for fate in forecast.fates.values() if fate.role is CLUSTER_DNS]
    if servers and all(_waits_for_karpenter(forecast, fate) for fate in servers):
        yield Finding(
            code="karpenter-waits-for-dns",
            severity="error",
            subject=ref,
            message=(
                f"{servers[0].workload.ref} will wait for a node from Karpenter, and Karpenter needs cluster DNS "
                "to reach AWS and launch one. Neither can go first."
            ),
            evidence=("Karpenter's dnsPolicy sends its look-ups to cluster DNS",),
            remedy=Remedy(
                "set-dns-policy", ref, f"Give Karpenter dnsPolicy: Default, or keep CoreDNS on {_FIXED_NODES}."
            ),
        )


def _waits_for_karpenter(forecast: Forecast, fate: Fate) -> bool:
    """None of its pods stays, and no replacement has a node that is there without Karpenter."""
    if not fate.workload.pods or fate.surviving or fate.doubts:
        return False
    fixed = ~forecast.after.on_demand
    if fate.moves_to & fixed:
        return False
    # The scheduler does not wait for a launch where it can make room by preempting.
    pod, scheduler = new_pod(forecast.snapshot, fate.workload), forecast.scheduler
    return not (scheduler.fits(pod, fixed) or scheduler.fits_by_preempting(pod, fixed))


def _is_controller(workload: Workload) -> bool:
    if workload.ref.kind != "Deployment":
        return False
    spec, name = workload.template.spec, workload.ref.name
    named = "karpenter" in (name, workload.template.metadata.labels.get("app.kubernetes.io/name"))
    runs_it = any(_CONTROLLER_IMAGE.search(container.image) for container in spec.containers)
    # Others keep off its nodes too, such as a CoreDNS pinned to fixed capacity.
    return named or runs_it or (is_karpenter(spec) and "karpenter" in name)
