"""A controller that needs cluster DNS, while cluster DNS waits for that controller to give it a node."""

from collections.abc import Iterator

from tolerate.analysis.causes.case import Case, Lead, Steps
from tolerate.analysis.causes.duties import doing, duty_of, removers
from tolerate.analysis.causes.lives import Life
from tolerate.analysis.causes.taint_kinds import kind_of
from tolerate.analysis.roles import AUTOSCALER, CLUSTER_DNS
from tolerate.analysis.services import uses_cluster_dns
from tolerate.model.diagnoses import Diagnosis
from tolerate.model.findings import Remedy
from tolerate.model.workloads import Workload


def waits_for_dns(case: Case, life: Life) -> Steps:
    workload = life.workload
    if workload is None or life.pod.ready:
        return
    if duty_of(case, workload) is AUTOSCALER:
        for deadlock in autoscaler_deadlocks(case):
            yield deadlock
            yield from (Lead(dns.ref) for dns in doing(case, CLUSTER_DNS))
    elif life.pod.status.phase == "Running":
        yield from _start_up_deadlock(case, workload)


def autoscaler_deadlocks(case: Case) -> Iterator[Diagnosis]:
    for scaler in doing(case, AUTOSCALER):
        if dns := _awaited_dns(case, scaler):
            yield Diagnosis(
                code="autoscaler-dns-deadlock",
                severity="error",
                certainty="inferred",
                subject=str(scaler.ref),
                message=_message(scaler, dns, "launches a node"),
                remedy=_own_dns(scaler, "give cluster DNS nodes that it does not launch"),
            )


def _start_up_deadlock(case: Case, workload: Workload) -> Iterator[Diagnosis]:
    dns = _awaited_dns(case, workload)
    if dns is None:
        return
    for taint in case.index.untolerated(dns.template.spec.tolerations):
        if kind_of(case, taint) == "starting" and workload in removers(case, taint):
            yield Diagnosis(
                code="start-up-dns-deadlock",
                severity="error",
                certainty="inferred",
                subject=str(workload.ref),
                message=_message(workload, dns, f"removes {taint}"),
                remedy=_own_dns(workload, "run it with hostNetwork and dnsPolicy ClusterFirst"),
            )
            return


def _awaited_dns(case: Case, workload: Workload) -> Workload | None:
    """Cluster DNS, if that has no node and this workload fails for want of it."""
    waiting = (dns for dns in doing(case, CLUSTER_DNS) if case.is_down(dns))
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
