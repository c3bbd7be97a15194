"""`--eks`, and the flags that say which EKS cluster is meant."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import click

from tolerate.cli.options import group
from tolerate.cli.source import Source
from tolerate.clients.eks_target import Target
from tolerate.kube.errors import InputError

if TYPE_CHECKING:
    from tolerate.clients.eks import Eks


@dataclass
class EksAccess:
    wanted: bool
    given: Target
    _client: Eks | None = field(default=None, init=False)

    def target(self, source: Source) -> Target:
        """The flags, completed from the kubeconfig. Files need not come from its cluster, so they get only flags."""
        return self.given if source.files else self.given.completed_from(source.connection.config())

    def client(self, source: Source) -> Eks:
        """Made on first use, with no request sent."""
        if self._client is None:
            try:
                from tolerate.clients.eks import Eks
            except ModuleNotFoundError as error:
                raise InputError(f"--eks needs {error.name}: pip install 'kubectl-tolerate[eks]'") from error
            target = self.target(source)
            if not target.cluster:
                where = "Files do" if source.files else "The kubeconfig does"
                raise InputError(f"{where} not say which EKS cluster this is. Add --eks-cluster NAME.")
            self._client = Eks(target)
        return self._client


def _access(eks: bool, eks_cluster: str | None, region: str | None, profile: str | None) -> EksAccess:
    return EksAccess(eks, Target(eks_cluster, region, profile))


eks_options = group(
    "eks",
    _access,
    eks=click.option("--eks", is_flag=True, help="Include the cluster's EKS managed add-ons, through the AWS API."),
    eks_cluster=click.option(
        "--eks-cluster",
        "--cluster-name",
        "eks_cluster",
        metavar="NAME",
        help="The EKS cluster. [default: from the kubeconfig]",
    ),
    region=click.option("--region", "--eks-region", "region", help="Its AWS region. [default: from the kubeconfig]"),
    profile=click.option("--profile", help="The AWS profile. [default: from the kubeconfig]"),
)
