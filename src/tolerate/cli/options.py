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
nodes_options = group(
    "nodes",
    _nodes,
    **_REACH,
    remove=click.option("--remove", multiple=True, metavar="SELECTOR", help="The nodes with these labels go away."),
    add=click.option(
        "--add",
        multiple=True,
        type=click.Path(allow_dash=True, readable=False),
        metavar="FILE",
        help="This pool comes in: a Karpenter NodePool, describe-nodegroup output or an eksctl ClusterConfig.",
    ),
)
