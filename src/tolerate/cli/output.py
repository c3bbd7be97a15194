"""How a command ends: its report on stdout, and the exit code that the report earns."""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import NoReturn, TypeVar

import click
import msgspec
from msgspec.structs import replace

from tolerate.cli.options import Decorator, group
from tolerate.cli.progress import progress
from tolerate.cli.source import Source
from tolerate.clients.folders import cache_folder
from tolerate.kube.errors import NoAnswerError
from tolerate.report.text import harmless, harmless_json
from tolerate.results.findings import SEVERITIES, Report

R = TypeVar("R", bound=Report)


@dataclass(frozen=True)
class Output:
    form: str = "text"
    fail_on: str = "error"

    def show(self, report: R, render: Callable[[R], str], source: Source, *, irreplaceable: bool = False) -> bool:
        """`render` gives any form but JSON. False if stdout would not take the report, though someone wanted it."""
        report = aimed(report, source)
        shown = as_json(report) if self.form == "json" else render(report)
        progress.end()
        if not (error := write(shown)):
            return True
        if irreplaceable:
            _rescue(shown, error)
        elif not isinstance(error, BrokenPipeError):
            say(f"Error: Cannot write stdout: {error.strerror}.")
        # A reader that has left, as `head` does, does not change the exit code.
        return isinstance(error, BrokenPipeError)

    def finish(self, report: R, render: Callable[[R], str], source: Source, *, irreplaceable: bool = False) -> NoReturn:
        delivered = self.show(report, render, source, irreplaceable=irreplaceable)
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


def aimed(report: R, source: Source) -> R:
    """With every command that it suggests sent to the cluster that it is about."""
    findings = tuple(
        replace(f, remedy=replace(f.remedy, command=source.aimed(f.remedy.command))) if f.remedy.command else f
        for f in report.findings
    )
    return replace(report, findings=findings, next_command=report.next_command and source.aimed(report.next_command))


def _output(form: str, fail_on: str) -> Output:
    progress.start("working")
    return Output(form, fail_on)


def output_options_with(*forms: str) -> Decorator:
    """For a command that has more forms than text and JSON."""
    return group(
        "output",
        _output,
        form=click.option(
            "-o",
            "--output",
            "form",
            type=click.Choice(["text", "json", *forms]),
            default="text",
            help="The report's form.",
        ),
        fail_on=click.option(
            "--fail-on",
            type=click.Choice([*SEVERITIES, "never"]),
            default="error",
            help="The lowest severity of finding that makes the exit code 1.",
        ),
    )


output_options = output_options_with()
