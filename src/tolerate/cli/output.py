"""How a command ends: its report on stdout, and the exit code that the report earns."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn, TypeVar

import click
import msgspec
from msgspec.structs import replace

from tolerate.cli.options import Decorator, group
from tolerate.cli.progress import progress
from tolerate.cli.source import Source
from tolerate.model.findings import SEVERITIES, Report
from tolerate.report.text import harmless, harmless_json

R = TypeVar("R", bound=Report)


@dataclass(frozen=True)
class Output:
    form: str = "text"
    fail_on: str = "error"

    def show(self, report: R, render: Callable[[R], str], source: Source) -> None:
        """`render` gives any form but JSON."""
        report = aimed(report, source)
        shown = as_json(report) if self.form == "json" else render(report)
        progress.end()
        write(shown)

    def finish(self, report: R, render: Callable[[R], str], source: Source) -> NoReturn:
        self.show(report, render, source)
        click.get_current_context().exit(report.exit_code(self.fail_on))


def as_json(value: object) -> str:
    return harmless_json(msgspec.json.format(msgspec.json.encode(value)).decode())


def write(text: str, *, err: bool = False) -> None:
    """A reader that has left, as `head` does, neither stops the work nor changes the exit code."""
    with progress.hidden():
        try:
            click.echo(text, err=err)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), (sys.stderr if err else sys.stdout).fileno())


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
