"""Whether Karpenter will be there to launch the nodes that the forecast counts on."""

from collections.abc import Iterator

from tolerate.checks.registry import On, check
from tolerate.cluster.services import uses_cluster_dns
from tolerate.kube.pods import Pod
from tolerate.kube.wording import some
from tolerate.platforms.catalogue import Provides
from tolerate.platforms.roles import CLUSTER_DNS
from tolerate.results.findings import Finding, Remedy
from tolerate.scheduler.admission import new_pod
from tolerate.simulate.impact import WorkloadImpact
from tolerate.simulate.simulation import Simulation

_FIXED_NODES = "a small managed node group, or a Fargate profile"


@check("karpenter-missing", "karpenter-stranded", "karpenter-waits-for-dns", on=On.ANY_CHANGE, rank=25)
def node_pool_controller(after: Simulation) -> Iterator[Finding]:
    needing = [pool.ref for pool in after.change.pools if pool.is_node_pool and not pool.auto_mode]
    controllers = [after.impacts[each.ref] for each in after.before.agents.providing(Provides.NODE_POOLS)]
    pods_read = after.before.snapshot.saw(Pod)
    if needing and not any(not pods_read or any(pod.ready for pod in f.workload.pods) for f in controllers):
        state = f"{controllers[0].workload.ref} has no ready pod" if controllers else "Karpenter was not found"
        yield Finding(
            code="karpenter-missing",
            # Plain manifests need not be everything that the cluster runs.
            severity="error" if after.before.snapshot.nodes else "warning",
            subject=needing[0],
            message=f"{state}, so nothing launches the nodes of {some(needing)}.",
            remedy=Remedy("install", needing[0], f"Get Karpenter running first, on {_FIXED_NODES}."),
        )
    for impact in (each for each in controllers if after.is_reported(each.workload.ref)):
        ref = str(impact.workload.ref)
        if _waits_for_karpenter(after, impact):
            yield Finding(
                code="karpenter-stranded",
                severity="error",
                subject=ref,
                message="Karpenter is left with no node that it may run on, and cannot launch one for itself.",
                evidence=tuple(str(failure) for failure in impact.failures),
                remedy=Remedy("add-nodes", ref, f"Keep nodes that Karpenter does not manage: {_FIXED_NODES}."),
            )
        if needing and uses_cluster_dns(impact.workload.template.spec):
            yield from _deadlock(after, ref)


def _deadlock(after: Simulation, ref: str) -> Iterator[Finding]:
    servers = [impact for impact in after.impacts.values() if impact.role is CLUSTER_DNS]
    if servers and all(_waits_for_karpenter(after, impact) for impact in servers):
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


def _waits_for_karpenter(after: Simulation, impact: WorkloadImpact) -> bool:
    """None of its pods stays, and no replacement has a node that is there without Karpenter."""
    if not impact.workload.pods or impact.surviving or impact.doubts:
        return False
    fixed = ~after.placement.on_demand
    if impact.moves_to & fixed:
        return False
    # The scheduler does not wait for a launch where it can make room by preempting.
    pod, scheduler = new_pod(after.before.snapshot, impact.workload), after.placement.scheduler
    return not (scheduler.fits(pod, fixed) or scheduler.fits_by_preempting(pod, fixed))
