"""The commands that reports suggest. Names come from the cluster, and people paste these into a shell."""

import shlex
from typing import NamedTuple


class Operand(NamedTuple):
    """A positional argument that comes from the cluster, and so may start with a dash."""

    value: object

    def __str__(self) -> str:
        return str(self.value)


def command(*words: object) -> str:
    """Quoted for a POSIX shell. If an operand could be taken for a flag, all operands go last, after `--`."""
    operands = [word for word in words if isinstance(word, Operand)]
    if any(str(operand).startswith("-") for operand in operands):
        words = (*(word for word in words if not isinstance(word, Operand)), "--", *operands)
    return shlex.join(map(str, words))


def option(flag: str, value: object) -> tuple[str, ...]:
    """The words of a long flag whose value comes from the cluster."""
    return (f"{flag}={value}",) if str(value).startswith("-") else (flag, str(value))


def why_command(ref: object) -> str:
    return command("tolerate", "why", Operand(ref))
