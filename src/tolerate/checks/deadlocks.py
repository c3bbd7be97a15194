"""A controller that needs cluster DNS, while cluster DNS waits for that controller to give it a node."""

from collections.abc import Iterator

from tolerate.checks.registry import About, cause
from tolerate.cluster.pod_history import PodHistory
from tolerate.cluster.services import uses_cluster_dns
from tolerate.kube.workloads import Workload
from tolerate.platforms.catalogue import TaintClass
from tolerate.platforms.roles import AUTOSCALER, CLUSTER_DNS
from tolerate.results.diagnoses import Diagnosis, Steps, UpstreamCause
from tolerate.results.findings import Remedy
from tolerate.simulate.simulation import Simulation


@cause("autoscaler-dns-deadlock", "start-up-dns-deadlock", about=About.FAILING, rank=20)
def waits_for_dns(state: Simulation, history: PodHistory) -> Steps:
    workload = history.workload
    if workload is None or history.pod.ready:
        return
    if state.roles.get(workload.ref) is AUTOSCALER:
        for deadlock in autoscaler_deadlocks(state):
            yield deadlock
            yield from (UpstreamCause(dns.ref) for dns in state.agents.with_role(CLUSTER_DNS))
    elif history.pod.status.phase == "Running":
        yield from _start_up_deadlock(state, workload)


def autoscaler_deadlocks(state: Simulation) -> Iterator[Diagnosis]:
    for scaler in state.agents.with_role(AUTOSCALER):
        if dns := _awaited_dns(state, scaler):
            yield Diagnosis(
                code="autoscaler-dns-deadlock",
                severity="error",
                certainty="inferred",
                subject=str(scaler.ref),
                message=_message(scaler, dns, "launches a node"),
                remedy=_own_dns(scaler, "give cluster DNS nodes that it does not launch"),
            )


def _start_up_deadlock(state: Simulation, workload: Workload) -> Iterator[Diagnosis]:
    dns = _awaited_dns(state, workload)
    if dns is None:
        return
    for taint in state.index.untolerated(dns.template.spec.tolerations):
        if state.taints.class_of(taint) is TaintClass.STARTING and workload in state.agents.removers(taint):
            yield Diagnosis(
                code="start-up-dns-deadlock",
                severity="error",
                certainty="inferred",
                subject=str(workload.ref),
                message=_message(workload, dns, f"removes {taint}"),
                remedy=_own_dns(workload, "run it with hostNetwork and dnsPolicy ClusterFirst"),
            )
            return


def _awaited_dns(state: Simulation, workload: Workload) -> Workload | None:
    """Cluster DNS, if that has no node and this workload fails for want of it."""
    waiting = (dns for dns in state.agents.with_role(CLUSTER_DNS) if state.is_down(dns))
    dns = next((dns for dns in waiting if any(not pod.spec.node_name for pod in dns.pods)), None)
    needed = dns and uses_cluster_dns(workload.template.spec)
    return dns if needed and any(pod.spec.node_name and not pod.ready for pod in workload.pods) else None


def _message(workload: Workload, dns: Workload, awaited: str) -> str:
    return (
        f"It waits for {dns.ref}, which waits for it: with dnsPolicy {workload.template.spec.dns_policy} it needs "
        f"cluster DNS to reach the cloud's API, and cluster DNS is pending until it {awaited}."
    )


def _own_dns(workload: Workload, otherwise: str) -> Remedy:
    return Remedy("change-dns-policy", str(workload.ref), f"Set its dnsPolicy to Default, or {otherwise}.")
