"""The flags that say where a command reads from: the cluster of a kubeconfig, or files."""

import click

from tolerate.api.source import Source
from tolerate.cli.options import Decorator, group, seconds
from tolerate.cli.output import say
from tolerate.cli.progress import progress
from tolerate.clients.eks_target import Target
from tolerate.clients.proxy import Connection
from tolerate.kube.errors import InputError, TolerateError


def _source(
    kubeconfig: str | None,
    context: tuple[str, ...],
    as_user: str | None,
    as_groups: tuple[str, ...],
    request_timeout: float,
    namespace: str | None = None,
    all_namespaces: bool = False,
    files: tuple[str, ...] = (),
    assume_complete: bool = False,
    eks: bool = False,
    **eks_target: str | None,
) -> Source:
    if files.count("-") > 1:
        raise InputError("Standard input can be read only once: give -f - a single time.")
    if len(set(context)) > 1:
        raise InputError("This command takes one --context. Only check and verify take several.")
    connection = Connection(kubeconfig, context[0] if context else None, as_user, as_groups, request_timeout or None)
    namespace = None if all_namespaces else namespace
    source = Source(connection, files, namespace, eks, Target(**eks_target), assume_complete, say, progress.step)
    return click.get_current_context().with_resource(source)


def context_option(help_text: str) -> Decorator:
    def complete(typed: click.Context, _parameter: click.Parameter, begun: str) -> list[str]:
        try:
            names = Connection(typed.params.get("kubeconfig")).contexts()
        except TolerateError:
            return []
        return [name for name in names if name.startswith(begun) and name.isprintable()]

    # It repeats for every command, since click would otherwise take the last of two without a word.
    return click.option("--context", multiple=True, metavar="NAME", help=help_text, shell_complete=complete)


_NARROWING: dict[str, Decorator] = {
    "namespace": click.option("-n", "--namespace", help="Narrow the report or change to this namespace."),
    "all_namespaces": click.option("-A", "--all-namespaces", is_flag=True, help="Every namespace: the default."),
}
_CONNECTION: dict[str, Decorator] = {
    "kubeconfig": click.option("--kubeconfig", type=click.Path(), help="As for kubectl."),
    "context": context_option("As for kubectl."),
    "as_user": click.option("--as", "as_user", metavar="USER", help="As for kubectl."),
    "as_groups": click.option("--as-group", "as_groups", multiple=True, metavar="GROUP", help="As for kubectl."),
    "request_timeout": click.option(
        "--request-timeout",
        type=seconds,
        default="30s",
        metavar="DURATION",
        help="For each request; 0 for none.",
    ),
}
_FILES = click.option(
    "-f", "--filename", "files", multiple=True, type=click.Path(allow_dash=True, readable=False),
    help="Read this file or folder, or - for stdin, and not a cluster.",
)  # fmt: skip

_FROM_KUBECONFIG = "[default: from the kubeconfig]"
EKS_FLAGS: dict[str, Decorator] = {
    "eks": click.option("--eks", is_flag=True, help="Include the cluster's EKS managed add-ons, through the AWS API."),
    "cluster": click.option(
        "--eks-cluster", "--cluster-name", "cluster", metavar="NAME", help=f"The EKS cluster. {_FROM_KUBECONFIG}"
    ),
    "region": click.option("--region", "--eks-region", "region", help=f"Its AWS region. {_FROM_KUBECONFIG}"),
    "profile": click.option("--profile", help=f"The AWS profile. {_FROM_KUBECONFIG}"),
}
_COMPLETE = click.option("--assume-complete", is_flag=True, help="With -f: a kind that the dump lacks does not exist.")
SOURCE_FLAGS = {"files": _FILES, "assume_complete": _COMPLETE, **_NARROWING, **_CONNECTION}
source_options = group("source", _source, **SOURCE_FLAGS)
eks_source_options = group("source", _source, **EKS_FLAGS, **SOURCE_FLAGS)
connection_options = group("source", _source, **_CONNECTION)
