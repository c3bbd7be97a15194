import gc
import logging
import re
import signal
import sys
import time
from threading import Event

import click

from tolerate.cli.options import node_options, taints_argument
from tolerate.cli.source import Source, connection_options
from tolerate.guard.duty import Orders
from tolerate.model.base import Ref
from tolerate.model.errors import InputError
from tolerate.model.references import parse_ref
from tolerate.model.selectors import parse_selector
from tolerate.model.taints import Taint
from tolerate.report.text import harmless


def _address(text: str) -> tuple[str, int]:
    found = re.fullmatch(r"(?:\[([0-9A-Fa-f:.]+)\]:|([-\w.]{1,63}):|:)?([0-9]{1,5})", text, re.ASCII)
    if not found or int(found[3]) > 65535:
        raise click.BadParameter(f"{text!r} is not an address, such as 127.0.0.1:9797, [::1]:9797 or 9797.")
    return found[1] or found[2] or "127.0.0.1", int(found[3])


def _namespace(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?", text):
        raise click.BadParameter(f"{text!r} is not a namespace's name. Give -n once for each.")
    return text


def _full_ref(text: str) -> Ref:
    if not (ref := parse_ref(text)).namespace:
        raise click.BadParameter(f"write {ref.kind}/NAMESPACE/{ref.name}, since the guard serves many namespaces.")
    return ref


@click.command("guard")
@taints_argument()
@node_options
@click.option(
    "-n", "--namespace", "namespaces", multiple=True, type=_namespace, metavar="NAME", help="Guard this namespace too."
)
@click.option("--confined", is_flag=True, help="Guard only kube-system and the namespaces named with -n.")
@click.option("--exclude", multiple=True, type=_full_ref, metavar="REF", help="Never change this workload.")
@click.option("--listen", type=_address, metavar="[HOST:]PORT", help="Metrics and health. [default: 127.0.0.1:9797]")
@click.option("--manifests", is_flag=True, help="Print the guard's Deployment and RBAC, and contact nothing.")
@click.option("--image", help="The guard's image, for --manifests.")
@connection_options
def command(
    taints: tuple[Taint, ...],
    selector: str | None,
    nodes: tuple[str, ...],
    namespaces: tuple[str, ...],
    confined: bool,
    exclude: tuple[Ref, ...],
    listen: tuple[str, int] | None,
    manifests: bool,
    image: str | None,
    source: Source,
) -> None:
    """Put back the tolerations that upgrades strip, and write an Event naming the taint behind each eviction.

    It changes only system workloads: in kube-system, in the namespaces where one tolerates the taint by its key
    when the guard starts, and in those named with -n. It runs until it is stopped.

    \b
    Examples:
      tolerate guard sunk
      tolerate guard sunk --manifests --image registry.example.com/tolerate:0.1.0 | kubectl apply -f -
    """
    if selector is not None:
        parse_selector(selector)
    orders = Orders(taints, namespaces, confined, selector, nodes, exclude)
    if manifests or image is not None:
        _print_manifests(orders, image if manifests else None)
        return
    stop = _stop_on_signals()
    source.writes = True
    api = source.api
    from tolerate.guard.service import guard

    _log_to_stderr()
    # The other commands end before garbage matters.
    gc.set_threshold(5_000)
    # A repair waits for its turn after every read and write, and must not queue behind a survey.
    sys.setswitchinterval(0.0005)
    guard(api, orders, listen, stop)


def _print_manifests(orders: Orders, image: str | None) -> None:
    from tolerate.export.spelling import as_yaml
    from tolerate.guard.manifests import manifests

    if not image or not re.fullmatch(r"[\w][-\w.:/@+]*", image, re.ASCII):
        raise InputError("Give --manifests together with --image IMAGE, an image built from the project's Dockerfile.")
    click.echo(as_yaml(*manifests(orders, image)), nl=False)


def _stop_on_signals() -> Event:
    """The first signal lets the repairs under way finish. The second ends the program."""
    stop = Event()

    def handle(number: int, _frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        stop.set()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handle)
    return stop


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
