"""The commands that reports suggest. Names come from the cluster, and people paste these into a shell."""

import shlex
from collections.abc import Sequence
from typing import NamedTuple

_WRITING = ("fix", "undo", "spread")
_HELM_FLAGS = {"--context": "--kube-context", "--as": "--kube-as-user", "--as-group": "--kube-as-group"}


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


def for_cluster(suggested: str, flags: Sequence[str]) -> str:
    """With kubectl's connection flags, each as `--name=value`, if its program connects to a cluster."""
    program, verb, *rest = suggested.split(" ", 2)
    if program == "helm":
        flags = [_HELM_FLAGS.get(name, name) + "".join(value) for name, *value in (f.partition("=") for f in flags)]
    elif program not in ("tolerate", "kubectl"):
        return suggested
    return " ".join([program, verb, *map(shlex.quote, flags), *rest])


def for_files(suggested: str, flags: Sequence[str]) -> str | None:
    """With the flags that read the same files. None if it could only reach a cluster, which may be another one."""
    words = words_of(suggested)
    if words[0] != "tolerate":
        return None
    first_flag = next((position for position, word in enumerate(words) if word.startswith("-")), len(words))
    dry_run = ["--dry-run"] if words[1] in _WRITING else []
    return command(*words[:first_flag], *flags, *dry_run, *words[first_flag:])


def words_of(suggested: str) -> list[str]:
    # shlex is slow, and a report may hold thousands of commands.
    return shlex.split(suggested) if "'" in suggested else suggested.split(" ")
