"""The options that commands share. Each group reaches a command as one value."""

import re
from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from tolerate.kube.taints import Taint
from tolerate.platforms.locks import LOCKS, parse_taint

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
    def parse(_context: click.Context, _parameter: click.Parameter, texts: tuple[str, ...]) -> tuple[Taint, ...]:
        return tuple(dict.fromkeys(map(parse_taint, texts)))

    def complete(_context: click.Context, _parameter: click.Parameter, begun: str) -> list[str]:
        return [lock.alias for lock in LOCKS.values() if lock.alias.startswith(begun)]

    metavar = "TAINT..." if required else "[TAINT]..."
    return click.argument(
        "taints", nargs=-1, required=required, callback=parse, metavar=metavar, shell_complete=complete
    )


_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "": 1}
_DURATION_PART = r"([0-9]{1,6}(?:\.[0-9]{1,6})?)(ms|s|m|h|$)"


def seconds(text: str) -> float:
    """A duration as kubectl takes it: `30`, `30s` or `1m30s`."""
    if not re.fullmatch(f"(?:{_DURATION_PART})+", text := str(text)):
        raise click.BadParameter(f"{text!r} is not a duration, such as 30, 30s or 2m.")
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_DURATION_PART, text))


selector_option = click.option("-l", "--selector", help="The taint reaches the nodes with these labels.")
node_option = click.option("--node", "nodes", multiple=True, metavar="NAME", help="The taint reaches this node.")


def node_options(command: Command) -> Command:
    """Which nodes a taint reaches, as the arguments `selector` and `nodes`, for commands that change no pool."""
    return selector_option(node_option(command))
