"""Which EKS cluster a kubeconfig context points at."""

import re
from itertools import pairwise
from typing import Any, NamedTuple

_ARN = re.compile(r"arn:[^:]+:eks:(?P<region>[^:]+):[0-9]+:cluster/(?P<cluster>.+)")
_EKSCTL = re.compile(r"(?:.*@)?(?P<cluster>[^.@]+)\.(?P<region>[^.]+)\.eksctl\.io")
_SERVER = re.compile(r"https://[^/]+\.(?P<region>[a-z]+(?:-[a-z]+)+-[0-9]+)\.(?:eks\.amazonaws\.com|api\.aws)\b.*")
_LOGIN_FLAGS = {
    "--cluster-name": "cluster",
    "--cluster-id": "cluster",
    "-i": "cluster",
    "--region": "region",
    "--profile": "profile",
}
_LOGIN_VARIABLES = {"AWS_PROFILE": "profile", "AWS_REGION": "region", "AWS_DEFAULT_REGION": "region"}


class Target(NamedTuple):
    cluster: str | None = None
    region: str | None = None
    profile: str | None = None

    def completed_from(self, config: dict[str, Any]) -> "Target":
        """Fills in what is missing from a kubeconfig that is cut down to one context."""
        cluster, context, user = ((config.get(key) or [{}])[0] for key in ("clusters", "contexts", "users"))
        login = user.get("user", {}).get("exec") or {}
        words = [word for argument in login.get("args") or () for word in argument.split("=", 1)]
        # Surest first: the login's region may be only that of STS, and a context can be given any name.
        signs = [
            *_parts(cluster.get("name", ""), _ARN, _EKSCTL),
            *_parts(cluster.get("cluster", {}).get("server", ""), _SERVER),
            *((_LOGIN_FLAGS.get(flag), value) for flag, value in pairwise(words)),
            *_parts(context.get("name", ""), _ARN, _EKSCTL),
            *((_LOGIN_VARIABLES.get(each["name"]), each["value"]) for each in login.get("env") or ()),
        ]
        found = dict(reversed(signs))
        return Target(*(given or found.get(name) for name, given in self._asdict().items()))


def _parts(text: str, *patterns: re.Pattern[str]) -> list[tuple[str | None, str]]:
    return [part for pattern in patterns if (found := pattern.fullmatch(text)) for part in found.groupdict().items()]
