"""Whether a cluster serves MutatingAdmissionPolicy, and the policies that `fix` left there."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from tolerate.clients.background import in_background
from tolerate.clients.kube import Api, ApiError, RequestError
from tolerate.kube.taints import Taint
from tolerate.plan.policy import API_VERSIONS, covered_by, policy_name
from tolerate.results.policies import BINDINGS, POLICIES, StoredPolicy


def read_policies(api: Api, taints: Sequence[Taint]) -> list[StoredPolicy]:
    """One for each taint, installed or not; none at all if the cluster does not serve them."""
    try:
        version = served_version(api)
    except RequestError as error:
        return [StoredPolicy(taint, policy_name(taint), API_VERSIONS[0], unread=str(error)) for taint in taints]
    return [read_policy(api, taint, version) for taint in taints] if version else []


def served_version(api: Api) -> str | None:
    def serves(version: str) -> bool:
        group = _found(api, f"/apis/{version}")
        return group is not None and any(resource["name"] == POLICIES for resource in group["resources"])

    answers = {version: in_background(partial(serves, version)) for version in API_VERSIONS}
    return next((version for version, served in answers.items() if served.result()), None)


def read_policy(api: Api, taint: Taint, version: str) -> StoredPolicy:
    stored = StoredPolicy(taint, policy_name(taint), version)
    try:
        policy, binding = (_found(api, stored.url(plural)) for plural in (POLICIES, BINDINGS))
    except RequestError as error:
        return replace(stored, unread=str(error))
    listed = covered_by(policy) if policy else frozenset()
    if listed is None:
        return replace(stored, unread="its list of workloads is not as tolerate wrote it")
    return replace(stored, policy=policy, binding=binding, listed=listed)


def _found(api: Api, url: str) -> dict[str, Any] | None:
    try:
        return api.get(url, dict[str, Any])
    except ApiError as error:
        if error.code != 404:
            raise
    return None
