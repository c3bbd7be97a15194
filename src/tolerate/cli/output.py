"""How a command ends: its report on stdout, the exit code that the report earns, and stopping on a signal."""

import os
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from threading import Event
from typing import NoReturn, TypeVar

import click
import msgspec

from tolerate.cli.options import Decorator, group
from tolerate.cli.progress import progress
from tolerate.clients.folders import cache_folder
from tolerate.kube.errors import NoAnswerError
from tolerate.report.text import harmless, harmless_json
from tolerate.results.findings import SEVERITIES, Report

R = TypeVar("R", bound=Report)
# Given a report, and whether to leave nothing out.
Render = Callable[[R, bool], str]


@dataclass(frozen=True)
class Output:
    form: str
    fail_on: str

    def __post_init__(self) -> None:
        progress.start("working")

    def show(self, report: R, render: Render[R], *, irreplaceable: bool = False) -> bool:
        """`render` gives any form but JSON. False if stdout would not take the report, though someone wanted it."""
        shown = as_json(report) if self.form == "json" else render(report, self.form == "wide")
        progress.end()
        if not (error := write(shown)):
            return True
        if irreplaceable:
            _rescue(shown, error)
        elif not isinstance(error, BrokenPipeError):
            say(f"Error: Cannot write stdout: {error.strerror}.")
        # A reader that has left, as `head` does, does not change the exit code.
        return isinstance(error, BrokenPipeError)

    def finish(self, report: R, render: Render[R], *, irreplaceable: bool = False) -> NoReturn:
        delivered = self.show(report, render, irreplaceable=irreplaceable)
        code = report.exit_code(self.fail_on)
        click.get_current_context().exit(code or (0 if delivered else NoAnswerError.exit_code))


def as_json(value: object) -> str:
    return harmless_json(msgspec.json.format(msgspec.json.encode(value)).decode())


def write(text: str, *, err: bool = False) -> OSError | None:
    """A closed terminal or a full disk must not stop the work, so the error is returned."""
    with progress.hidden():
        try:
            click.echo(text, err=err)
        except OSError as error:
            # Or what is still buffered would fail again at exit, and change the exit code.
            os.dup2(os.open(os.devnull, os.O_WRONLY), (sys.stderr if err else sys.stdout).fileno())
            return error
    return None


def _rescue(report: str, error: OSError) -> None:
    """Whether anyone reads stderr cannot be known, so the report goes to a file as well."""
    say(f"Cannot write stdout: {error.strerror}. The report follows.")
    write(report, err=True)
    name = f"tolerate-report-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-"
    for folder in (cache_folder(), None):
        with suppress(OSError):
            if folder:
                folder.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile("w", prefix=name, suffix=".txt", dir=folder, delete=False) as file:
                file.write(click.unstyle(report) + "\n")
            say(f"It is also saved in {file.name}.")
            return


def say(message: str) -> None:
    write(harmless(message), err=True)


def output_options_with(*forms: str) -> Decorator:
    """For a command that has more forms than text and JSON."""
    return group(
        "output",
        Output,
        form=click.option(
            "-o",
            "--output",
            "form",
            type=click.Choice(["text", "wide", "json", *forms]),
            default="text",
            help="The report's form. wide is text with nothing left out.",
        ),
        fail_on=click.option(
            "--fail-on",
            type=click.Choice([*SEVERITIES, "never"]),
            default="error",
            help="The lowest severity of finding that makes the exit code 1.",
        ),
    )


output_options = output_options_with()


@contextmanager
def stopping_on_signals(stop: Event, announce: Callable[[], None] = lambda: None) -> Iterator[None]:
    """The first signal sets `stop`, so that work under way can reach a whole state. A second ends the program."""

    def handle(number: int, _frame: object) -> None:
        # A terminal that closes may send its signal twice, and nobody is there to mean it.
        signal.signal(number, signal.SIG_IGN if number == signal.SIGHUP else signal.SIG_DFL)
        stop.set()
        announce()

    # Under nohup, a hang-up stays ignored.
    hang_up = [signal.SIGHUP] if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN else []
    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM, *hang_up)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
