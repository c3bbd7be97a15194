"""What every text report is made of: wrapped lines, findings, and the unseen."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator

import click

from tolerate.kube.wording import count, some
from tolerate.results.findings import Finding, Report

WIDTH = 100
# Past this many lines of findings the rest are only counted, so that a report stays readable at any size.
_FINDING_LINES = 140
_COLOURS = {"error": "red", "warning": "yellow", "info": "cyan"}
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_QUOTED = re.compile(r"'[^']*'|\"[^\"]*\"")


def harmless(text: str) -> str:
    """Text from a cluster must not be able to drive the terminal."""
    return _CONTROL.sub(lambda found: " " if found[0] in "\t\n\r" else ascii(found[0])[1:-1], text)


def harmless_json(text: str) -> str:
    """JSON need not escape every character that drives a terminal. This does, and the values stay the same."""
    if text.isascii() and "\x7f" not in text:
        return text
    return _CONTROL.sub(lambda found: found[0] if found[0] == "\n" else f"\\u{ord(found[0]):04x}", text)


def wrap(
    text: str, first: str = "", rest: str | None = None, *, colour: str | None = None, bold: bool = False
) -> list[str]:
    """Lines that fit the width, after the prefix `first` and then `rest`, by default as many spaces."""
    indent = " " * len(first) if rest is None else rest
    lines = textwrap.wrap(harmless(text), WIDTH, initial_indent=first, subsequent_indent=indent, break_on_hyphens=False)
    return [click.style(line, fg=colour, bold=bold or None) for line in lines] if colour or bold else lines


def harmless_command(text: str) -> str:
    """On one line, with the same arguments: a quoted part that holds a control character is spelt as `$'...'`."""

    def respelt(quoted: re.Match[str]) -> str:
        if not _CONTROL.search(quoted[0]):
            return quoted[0]
        return "$" + _CONTROL.sub(_as_octal, quoted[0].replace("\\", "\\\\"))

    return harmless(_QUOTED.sub(respelt, text))


def _as_octal(found: re.Match[str]) -> str:
    return "".join(f"\\{byte:03o}" for byte in found[0].encode(errors="surrogateescape"))


def command(text: str, first: str) -> list[str]:
    """A command that still runs when it is pasted, however it had to be broken."""
    lines = [first.rstrip(" ") if first.strip() else first[:-1]]
    for word in re.findall(rf"(?:{_QUOTED.pattern}|\S)+", harmless_command(text)):
        if len(lines[-1]) + len(word) + 3 > WIDTH and lines[-1].strip():
            lines[-1] += " \\"
            lines.append("     ")
        lines[-1] += f" {word}"
    return lines


def verdict_colour(exit_code: int) -> str:
    return {0: "green", 1: "red", 3: "yellow"}[exit_code]


def heading(verdict: str, scope: Iterable[str], exit_code: int | None = None) -> list[str]:
    """With an exit code, the verdict is in its colour."""
    colour = None if exit_code is None else verdict_colour(exit_code)
    return wrap(verdict, colour=colour, bold=True) + [line for sentence in scope for line in wrap(sentence)]


def paragraphs(*blocks: Iterable[str]) -> str:
    return "\n\n".join(filter(None, ("\n".join(block) for block in blocks)))


def findings(found: Iterable[Finding], *, remedies: bool = True) -> Iterator[list[str]]:
    """A paragraph for each finding. Findings that differ only in their subject share one."""
    alike: dict[object, list[Finding]] = defaultdict(list)
    for finding in found:
        alike[finding.code, finding.severity, finding.message, finding.evidence, finding.remedy.text].append(finding)
    room = _FINDING_LINES
    left_out: dict[tuple[str, str], list[str]] = defaultdict(list)
    for group in alike.values():
        if room <= 0:
            left_out[group[0].severity, group[0].code] += (finding.subject for finding in group)
            continue
        lines = _finding(group, remedies)
        room -= len(lines) + 1
        yield lines
    for (severity, code), subjects in left_out.items():
        text = f"{len(subjects):,} more [{code}], all in -o json: {some(subjects, 1)}"
        yield wrap(text, f"{severity.upper():<8}", colour=_COLOURS[severity])


def _finding(group: list[Finding], remedies: bool) -> list[str]:
    first = group[0]
    subjects = some([finding.subject for finding in group], 6)
    lines = wrap(f"{subjects} [{first.code}]", f"{first.severity.upper():<8}", colour=_COLOURS[first.severity])
    lines += wrap(first.message, "  ")
    lines += (line for item in first.evidence for line in wrap(item, "  - "))
    if remedies or first.remedy.action not in ("tolerate", "none"):
        lines += wrap(first.remedy.text, "  Remedy: ", "    ")
    if remedies and first.remedy.command and len(group) == 1:
        lines += command(first.remedy.command, "    ")
    return lines


def unseen(report: Report, most: int = 8) -> list[str]:
    if not report.unseen:
        return []
    lines = wrap("Not seen, and so not known to be safe:", colour="yellow")
    lines += (line for item in report.unseen[:most] for line in wrap(item, "  - "))
    rest = len(report.unseen) - most
    return lines + (wrap(f"{count(rest, 'other')}, all in -o json", "  - ") if rest > 0 else [])


def next_step(report: Report) -> list[str]:
    if report.next_command:
        return command(report.next_command, "Next: ")
    if any(finding.severity != "info" for finding in report.findings):
        return ["Next: follow the first remedy."]
    return ["Next: add what was not seen." if report.unseen else "Next: nothing to fix."]
