"""The health of EKS managed add-ons, tied to its cause in the cluster."""

from collections.abc import Iterable, Iterator

from tolerate.api.why import why
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.wording import some
from tolerate.kube.workloads import Workload
from tolerate.platforms.eks import addon_of
from tolerate.results.addons import Addon
from tolerate.results.findings import Diagnosis, Remedy

_FAILED = ("DEGRADED", "CREATE_FAILED", "UPDATE_FAILED", "DELETE_FAILED")
_WITHOUT_IT = {
    "coredns": "cluster DNS stops until new pods run",
    "vpc-cni": "new pods get no IP address",
    "kube-proxy": "Service routing goes stale",
}
# For a fault that is EKS' own, and that no pod shows.
_ADVICE = {
    "ConfigurationConflict": "Move the edits made on the cluster into its configuration values, then update it again.",
    "AdmissionRequestDenied": "Repair the admission webhook that refuses it, then update it again.",
    "AccessDenied": "Give back the rights that the message names.",
    "AddonPermissionFailure": "Give back the rights that the message names.",
}


def addon_findings(snapshot: Snapshot, addons: Iterable[Addon]) -> Iterator[Diagnosis]:
    for addon in addons:
        if addon.status in _FAILED or addon.issues:
            parts = [w for w in snapshot.workloads.values() if (part := addon_of(w)) and part.addon == addon.name]
            yield _finding(addon, parts, _root_cause(snapshot, parts))


def _root_cause(snapshot: Snapshot, parts: list[Workload]) -> Diagnosis | None:
    causes = (finding for part in parts for finding in why(snapshot, part.ref).findings)
    return next((c for c in causes if isinstance(c, Diagnosis) and c.severity != "info"), None)


def _finding(addon: Addon, parts: list[Workload], cause: Diagnosis | None) -> Diagnosis:
    subject = f"Addon/{addon.name}"
    if cause:
        tie = f"The cause is in the cluster [{cause.code}], with {cause.subject}: {cause.message}"
        remedy = cause.remedy
    else:
        tie = f"Nothing was found wrong with {some([w.ref for w in parts])}." if parts else "Its pods were not found."
        advice = (_ADVICE[issue.code] for issue in addon.issues if issue.code in _ADVICE)
        remedy = Remedy("review", subject, next(advice, "Deal with the issue that EKS names, then update it again."))
    loss = _WITHOUT_IT.get(addon.name, "its work stops")
    return Diagnosis(
        code="addon-unhealthy",
        severity="error" if addon.status in _FAILED else "warning",
        certainty="inferred",
        subject=subject,
        message=(
            f"EKS reports the add-on as {addon.status}. {tie} Deleting the add-on solves no scheduling problem: "
            f"it removes its pods, so {loss}, and a new one meets the same nodes."
        ),
        evidence=tuple(map(str, addon.issues)),
        remedy=remedy,
    )
