"""How a command ends: its report on stdout, and the exit code that the report earns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn, TypeVar

import click
import msgspec
from msgspec.structs import replace

from tolerate.cli.options import group
from tolerate.cli.source import Source
from tolerate.model.findings import SEVERITIES, Report
from tolerate.report.text import harmless

R = TypeVar("R", bound=Report)


@dataclass(frozen=True)
class Output:
    form: str = "text"
    fail_on: str = "error"

    def show(self, report: R, render: Callable[[R], str], source: Source) -> None:
        report = _aimed(report, source)
        click.echo(msgspec.json.format(msgspec.json.encode(report)) if self.form == "json" else render(report))

    def finish(self, report: R, render: Callable[[R], str], source: Source) -> NoReturn:
        self.show(report, render, source)
        click.get_current_context().exit(report.exit_code(self.fail_on))


def say(message: str) -> None:
    click.echo(harmless(message), err=True)


def _aimed(report: R, source: Source) -> R:
    findings = tuple(
        replace(f, remedy=replace(f.remedy, command=source.aimed(f.remedy.command))) if f.remedy.command else f
        for f in report.findings
    )
    return replace(report, findings=findings, next_command=report.next_command and source.aimed(report.next_command))


output_options = group(
    "output",
    Output,
    form=click.option(
        "-o",
        "--output",
        "form",
        type=click.Choice(["text", "json"]),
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
