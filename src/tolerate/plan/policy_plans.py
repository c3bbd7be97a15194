"""What `fix` adds to a taint's admission policy, and what `undo` takes out of it."""

from collections.abc import Collection, Iterable

from tolerate.kube.base import Ref
from tolerate.kube.taints import Taint
from tolerate.kube.wording import count, some
from tolerate.plan.policy import API_VERSIONS, keeps, policy_manifests, policy_name
from tolerate.plan.steps import Choice
from tolerate.results.findings import Finding, Remedy
from tolerate.results.plans import KeeperStep, Plan, Result
from tolerate.results.policies import StoredPolicy


def to_cover(plan: Plan, stored: StoredPolicy) -> frozenset[Ref]:
    return frozenset(workload.ref for workload in keeps(plan, stored.taint))


def to_uncover(plan: Plan, stored: StoredPolicy, choice: Choice) -> frozenset[Ref]:
    """Workloads that are gone are among them. One that undo refuses keeps its cover."""
    refused = {step.change.ref for step in plan.steps if step.change.result == "failed" or step.refusal}
    return frozenset(
        ref for ref in stored.listed if choice.covers(ref) and ref not in choice.exclude and str(ref) not in refused
    )


def is_current(stored: StoredPolicy, refs: Collection[Ref]) -> bool:
    """Whether the stored policy is the one that lists these. The server's own defaults are not compared."""
    wanted = policy_manifests(stored.taint, refs, stored.api_version)[0]["spec"]
    parts = ("matchConditions", "mutations")
    return stored.policy is not None and all(stored.policy["spec"].get(part) == wanted[part] for part in parts)


def plan_cover(plan: Plan, stored: StoredPolicy, *, wanted: bool) -> KeeperStep | None:
    """None where there is no policy to speak of."""
    adding = to_cover(plan, stored)
    if not (wanted and adding):
        reason = "left as it is" + ("" if wanted else ", for --no-policy")
        return policy_step(stored, "skipped", reason, stored.in_force) if stored.policy else None
    if stored.unread:
        return not_installed(stored, stored.unread)
    refs = stored.listed | adding
    if stored.binding and is_current(stored, refs):
        return policy_step(stored, "skipped", f"already covers {count(len(refs), 'workload')}", refs)
    return policy_step(stored, "planned", keeping(refs - stored.in_force or refs), refs)


def keeping(refs: Iterable[Ref]) -> str:
    return f"puts the toleration back whenever an upgrade strips it from {some(sorted(map(str, refs)), 9)}"


def plan_uncover(plan: Plan, stored: StoredPolicy, choice: Choice) -> KeeperStep | None:
    if stored.unread:
        return policy_step(stored, "failed", "could not be read", (), _unread(stored))
    removing = to_uncover(plan, stored, choice)
    rest = stored.listed - removing
    if not rest:
        return policy_step(stored, "planned", "deletes it", ()) if stored.policy or stored.binding else None
    if not removing:
        return policy_step(stored, "skipped", f"still covers {some(sorted(map(str, rest)))}", stored.in_force)
    return policy_step(stored, "planned", f"stops covering {some(sorted(map(str, removing)), 9)}", rest)


def policy_step(
    stored: StoredPolicy, result: Result, reason: str, refs: Iterable[Ref], *findings: Finding
) -> KeeperStep:
    return KeeperStep(stored.name, result, reason, frozenset((ref, stored.taint) for ref in refs), findings)


def not_installed(stored: StoredPolicy, why: str) -> KeeperStep:
    finding = Finding(
        code="policy-not-installed",
        severity="warning",
        subject=_subject(stored),
        message="The admission policy could not be written, so an upgrade can still strip the toleration.",
        evidence=(why,),
        remedy=Remedy(
            "install-policy",
            _subject(stored),
            "Run this again as someone who may get, create and update the policy and its binding.",
        ),
    )
    return policy_step(stored, "skipped", "could not be written", stored.in_force, finding)


def unanswered(taint: Taint) -> KeeperStep:
    reason = "the cluster has not yet said whether it serves admission policies; if it does, installs it"
    return KeeperStep(policy_name(taint), "planned", reason)


def abandoned(taint: Taint) -> KeeperStep:
    stored = StoredPolicy(taint, policy_name(taint), API_VERSIONS[0])
    return not_installed(stored, "the wait ended before the cluster had answered")


def unproven(stored: StoredPolicy, why: str) -> KeeperStep:
    finding = Finding(
        code="policy-unproven",
        severity="warning",
        subject=_subject(stored),
        message="The admission policy is installed, but a dry run did not show it at work.",
        evidence=(why,),
        remedy=Remedy("guard", _subject(stored), "Until it is shown to work, keep the toleration with the guard."),
    )
    return policy_step(stored, "patched", "written, but not shown to be active", (), finding)


def _unread(stored: StoredPolicy) -> Finding:
    return Finding(
        code="policy-unread",
        severity="warning",
        subject=_subject(stored),
        message="If fix installed this admission policy, it stays, and the next upgrade brings the toleration back.",
        evidence=(stored.unread or "",),
        remedy=Remedy("remove-policy", _subject(stored), "Run this again as someone who may get and delete it."),
    )


def _subject(stored: StoredPolicy) -> str:
    return f"MutatingAdmissionPolicy/{stored.name}"
