"""The options that commands share. Each group reaches a command as one value."""

import re
from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from tolerate.api.source import Nodes
from tolerate.kube.errors import InputError
from tolerate.platforms.locks import LOCKS

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]


def group(name: str, build: Callable[..., object], **options: Decorator) -> Decorator:
    """Add `options`, and pass `build(**their values)` to the command as its argument `name`."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def gathered(**given: Any) -> Any:
            value = build(**{key: given.pop(key) for key in options})
            return command(**given, **{name: value})

        decorated: Command = gathered
        for option in reversed(options.values()):
            decorated = option(decorated)
        return decorated

    return decorate


def taints_argument(*, required: bool = True) -> Decorator:
    def complete(_context: click.Context, _parameter: click.Parameter, begun: str) -> list[str]:
        return [lock.alias for lock in LOCKS.values() if lock.alias.startswith(begun)]

    metavar = "TAINT..." if required else "[TAINT]..."
    return click.argument("taints", nargs=-1, required=required, metavar=metavar, shell_complete=complete)


_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "": 1}
_DURATION_PART = r"([0-9]{1,6}(?:\.[0-9]{1,6})?)(ms|s|m|h|$)"


def seconds(text: str) -> float:
    """A duration as kubectl takes it: `30`, `30s` or `1m30s`."""
    if not re.fullmatch(f"(?:{_DURATION_PART})+", text := str(text)):
        raise click.BadParameter(f"{text!r} is not a duration, such as 30, 30s or 2m.")
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_DURATION_PART, text))


def _nodes(remove: tuple[str, ...] = (), add: tuple[str, ...] = (), **reach: Any) -> Nodes:
    if (*add, *click.get_current_context().params.get("files", ())).count("-") > 1:
        raise InputError("Standard input can be read only once: give - a single time.")
    return Nodes(remove=remove, add=add, **reach)


_REACH: dict[str, Decorator] = {
    "selector": click.option("-l", "--selector", help="The taint reaches the nodes with these labels."),
    "names": click.option("--node", "names", multiple=True, metavar="NAME", help="The taint reaches this node."),
}
reach_options = group("nodes", _nodes, **_REACH)


def _naming_nodes(flag: str, text: str) -> Decorator:
    return click.option(flag, multiple=True, metavar="NODES", help=text)


_POOLS: dict[str, Decorator] = {
    "remove": _naming_nodes("--remove", "These are drained, and then go: a name, node/NAME or a label selector."),
    "add": click.option(
        "--add",
        multiple=True,
        type=click.Path(allow_dash=True, readable=False),
        metavar="FILE",
        help="This pool comes in or is edited: a NodePool, describe-nodegroup output or an eksctl ClusterConfig.",
    ),
}
nodes_options = group("nodes", _nodes, **_REACH, **_POOLS)
change_options = group(
    "nodes",
    _nodes,
    **_REACH,
    **_POOLS,
    drain=_naming_nodes("--drain", "These are cordoned and drained, as by kubectl drain, and stay."),
    roll=_naming_nodes("--roll", "These are replaced by like nodes, in waves."),
    surge=click.option("--surge", type=int, metavar="N", help="Each wave adds this many first. [default: 1]"),
    max_unavailable=click.option(
        "--max-unavailable", type=int, metavar="N", help="Each wave takes this many more with none added. [default: 0]"
    ),
    lose=_naming_nodes("--lose", "These become unreachable at once."),
    lose_each=click.option(
        "--lose-each", metavar="DOMAIN", help="--lose for each node, zone, pool, capacity-type or value of a label key."
    ),
)
