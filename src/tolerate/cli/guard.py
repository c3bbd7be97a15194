import gc
import logging
import os
import re
import sys
import time
from threading import Event

import click

from tolerate.api.source import Nodes, Source
from tolerate.cli.options import reach_options, taints_argument
from tolerate.cli.output import stopping_on_signals
from tolerate.cli.source import connection_options
from tolerate.clients.proxy import Connection
from tolerate.guard.api_server import ApiServer, api_server_in_kubeconfig, parse_api_server, preferring
from tolerate.guard.scope import Orders
from tolerate.kube.base import Ref
from tolerate.kube.errors import InputError
from tolerate.kube.references import parse_ref
from tolerate.report.text import harmless

_SERVICE = "service"


def _address(text: str) -> tuple[str, int]:
    found = re.fullmatch(r"(?:\[([0-9A-Fa-f:.]+)\]:|([-\w.]{1,63}):|:)?([0-9]{1,5})", text, re.ASCII)
    if not found or int(found[3]) > 65535:
        raise click.BadParameter(f"{text!r} is not an address, such as 127.0.0.1:9797, [::1]:9797 or 9797.")
    return found[1] or found[2] or "127.0.0.1", int(found[3])


def _namespace(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", text):
        raise click.BadParameter(f"{text!r} is not a namespace's name. Give the flag once for each.")
    return text


def _api_server(text: str) -> ApiServer | str:
    try:
        return text if text == _SERVICE else parse_api_server(text)
    except InputError as error:
        raise click.BadParameter(f"{error}.") from error


def _full_ref(text: str) -> Ref:
    if not (ref := parse_ref(text)).namespace:
        raise click.BadParameter(f"write {ref.kind}/NAMESPACE/{ref.name}, since the guard serves many namespaces.")
    return ref


def _included(text: str) -> Ref:
    """Its namespace is no pattern, or a tenant could make one that matches."""
    _namespace((ref := _full_ref(text)).namespace)
    return ref


@click.command()
@taints_argument()
@reach_options
@click.option(
    "-n", "--namespace", "namespaces", multiple=True, type=_namespace, metavar="NAME", help="Guard this namespace too."
)
@click.option("--confined", is_flag=True, help="Guard only kube-system and the namespaces named with -n.")
@click.option("--exclude", multiple=True, type=_full_ref, metavar="REF", help="Never change these. Takes a pattern.")
@click.option(
    "--include", multiple=True, type=_included, metavar="REF", help="Guard these too, though nothing vouches for them."
)
@click.option("--listen", type=_address, metavar="[HOST:]PORT", help="Metrics and health. [default: 127.0.0.1:9797]")
@click.option("--manifests", is_flag=True, help="Print the guard's Deployment and RBAC, and contact nothing.")
@click.option("--image", help="The guard's image, for --manifests.")
@click.option(
    "--api-server",
    type=_api_server,
    metavar="URL|service",
    help="Where the guard's pod finds the API server. [default for --manifests: as in the kubeconfig]",
)
@click.option("--pod-network", is_flag=True, help="With --manifests: do not run on the host network.")
@click.option("--monitoring", is_flag=True, help="With --manifests: add a PodMonitor and a PrometheusRule.")
@connection_options
def guard(
    taints: tuple[str, ...],
    nodes: Nodes,
    namespaces: tuple[str, ...],
    confined: bool,
    exclude: tuple[Ref, ...],
    include: tuple[Ref, ...],
    listen: tuple[str, int] | None,
    manifests: bool,
    image: str | None,
    api_server: ApiServer | str | None,
    pod_network: bool,
    monitoring: bool,
    source: Source,
) -> None:
    """Put back the tolerations that upgrades strip, and write an Event naming the taint behind each eviction.

    It restarts no pod, and changes only system workloads that something vouches for: in kube-system, in the
    namespaces where one tolerates the taint by its key when the guard starts, and in those named with -n.

    \b
    Examples:
      tolerate guard sunk
      tolerate guard sunk --manifests --image registry.example.com/tolerate:0.1.0 | kubectl apply -f -
    """
    orders = Orders(nodes.taints(taints), namespaces, confined, nodes.selector, tuple(nodes.names), exclude, include)
    if manifests:
        _print_manifests(orders, image, api_server or source.connection, pod_network, monitoring)
        return
    if image is not None or pod_network or monitoring:
        raise InputError("--image, --pod-network and --monitoring need --manifests.")
    _log_to_stderr()
    if isinstance(api_server, ApiServer):
        source.connection = preferring(api_server, _in_cluster(source.connection))
    stop = Event()
    click.get_current_context().with_resource(stopping_on_signals(stop))
    source.writes = True
    api = source.api
    from tolerate.guard import service

    # The other commands end before garbage matters.
    gc.set_threshold(5_000)
    # A repair waits for its turn after every read and write, and must not queue behind a survey.
    sys.setswitchinterval(0.0005)
    service.guard(api, orders, listen, stop)


def _print_manifests(
    orders: Orders, image: str | None, server: ApiServer | str | Connection, pod_network: bool, monitoring: bool
) -> None:
    from tolerate.export.spelling import as_yaml
    from tolerate.guard.manifests import PodOptions, manifests, monitoring_manifests

    if not image or not re.fullmatch(r"[\w][-\w.:/@+]*", image, re.ASCII):
        raise InputError("Give --manifests together with --image IMAGE, an image built from the project's Dockerfile.")
    objects = manifests(orders, PodOptions(image, _choose_api_server(server), host_network=not pod_network))
    click.echo(as_yaml(*objects, *(monitoring_manifests() if monitoring else ())), nl=False)


def _choose_api_server(given: ApiServer | str | Connection) -> ApiServer | None:
    """Says on stderr which address the pod gets."""
    through_service = "The guard will use the kubernetes Service, so it cannot work while kube-proxy is down."
    if isinstance(given, str):
        click.echo(through_service, err=True)
        return None
    try:
        server = api_server_in_kubeconfig(given) if isinstance(given, Connection) else given
    except InputError as reason:
        advice = f"The API server's own address was not taken from the kubeconfig: {reason}. Give --api-server URL."
        click.echo(f"Warning: {through_service}\n{advice}", err=True)
        return None
    origin = "--api-server" if server is given else "the kubeconfig"
    click.echo(f"The guard will use the API server at {server}, from {origin}.", err=True)
    return server


def _in_cluster(connection: Connection) -> Connection:
    if "KUBERNETES_SERVICE_HOST" not in os.environ or os.environ.get("KUBECONFIG") or connection.flags:
        raise InputError("--api-server is for --manifests, or for a guard that logs in as its pod's ServiceAccount.")
    return connection


def _log_to_stderr() -> None:
    class Formatter(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(record.created))
            return f"{stamp} {record.levelname:<7} {harmless(record.getMessage())}"

    handler = logging.StreamHandler()
    handler.setFormatter(Formatter())
    logger = logging.getLogger("tolerate.guard")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
