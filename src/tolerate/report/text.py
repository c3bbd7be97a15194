"""What every text report is made of: wrapped lines, findings, and the unseen."""

import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

import click

from tolerate.kube.wording import some
from tolerate.report.causes import Cause, by_cause
from tolerate.results.findings import Report

WIDTH = 100
# Past this many lines of findings the other causes are only named, so that a report stays near one screen.
_FINDING_LINES = 30
# How many different effects of one cause are spelt out.
_EFFECTS = 5
_TAINT_REMEDY = "Tolerate the taint in the workloads that belong on these nodes, and give the rest other nodes."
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


def limit(most: int, wide: bool) -> int:
    """How many of something are shown."""
    return 10**9 if wide else most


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
    """A command that still runs when it is pasted, however it had to be broken. A flag stays with its value."""
    lines = [first.rstrip(" ") if first.strip() else first[:-1]]
    for word in re.findall(rf"(?:--?\w[-\w]* (?!-))?(?:{_QUOTED.pattern}|\S)+", harmless_command(text)):
        if len(lines[-1]) + len(word) + 3 > WIDTH and lines[-1].strip():
            lines[-1] += " \\"
            lines.append("     ")
        lines[-1] += f" {word}"
    return lines


def verdict_colour(exit_code: int) -> str:
    return {0: "green", 1: "red", 3: "yellow"}[exit_code]


def heading(report: Report, verdict: str, scope: Iterable[str], exit_code: int | None = None) -> list[str]:
    """With an exit code, the verdict is in its colour."""
    colour = None if exit_code is None else verdict_colour(exit_code)
    sentences = (f"Source: {report.source}.", *scope) if report.source else scope
    return wrap(verdict, colour=colour, bold=True) + [line for sentence in sentences for line in wrap(sentence)]


def paragraphs(*blocks: Iterable[str]) -> str:
    return "\n\n".join(filter(None, ("\n".join(block) for block in blocks)))


def bullets(title: str, items: Sequence[str], most: int, colour: str | None = None) -> list[str]:
    shown = [*items[:most], f"{len(items) - most:,} more, all in -o wide"] if len(items) > most + 1 else items
    return wrap(title, colour=colour) + _items(shown) if items else []


def _items(items: Iterable[str]) -> list[str]:
    return [line for item in items for line in wrap(item, "  - ")]


def findings(report: Report, wide: bool) -> Iterator[list[str]]:
    """A paragraph for each cause, while there is room. Wide, one for each finding."""
    room = limit(_FINDING_LINES, wide)
    left_out: dict[tuple[str, str], list[str]] = defaultdict(list)
    for cause in [Cause([finding]) for finding in report.findings] if wide else by_cause(report.findings):
        if room > 0:
            lines = _entry(cause, None if wide else report.next_command)
            room -= len(lines) + 1
            yield lines
            continue
        for finding in cause.findings:
            left_out[finding.severity, finding.code].append(finding.subject)
    rest = ["Also, with the details in -o wide:"] if left_out else []
    for (severity, code), subjects in left_out.items():
        rest += _title(severity, f"{some(dict.fromkeys(subjects), 1)} [{code}]")
    yield rest


def _title(severity: str, title: str) -> list[str]:
    return wrap(title, f"{severity.upper():<8}", colour=_COLOURS[severity])


def _entry(cause: Cause, next_command: str | None) -> list[str]:
    first, *others = cause.findings
    codes = ", ".join(dict.fromkeys(finding.code for finding in cause.findings))
    subjects, remedy = dict.fromkeys(finding.subject for finding in cause.findings), first.remedy.text
    if cause.taints and (targets := len({finding.remedy.target for finding in cause.findings})) > 1:
        title, body = f"{targets:,} workloads do not tolerate {some(cause.taints)}", _effects(cause)
        remedy = _TAINT_REMEDY
    elif cause.taints and others:
        # One workload's own story is told in full.
        return [line for each in cause.findings for line in ("", *_entry(Cause([each]), next_command))][1:]
    elif any(other.message != first.message for other in others):
        title, body = some(subjects, 1), _effects(cause)
    else:
        shared = [item for item in first.evidence if all(item in other.evidence for other in others)]
        title, body = some(subjects), wrap(first.message, "  ") + _items(shared)
    lines = _title(first.severity, f"{title} [{codes}]") + body + wrap(remedy, "  Remedy: ", "    ")
    if first.remedy.command and first.remedy.command != next_command and not others:
        lines += command(first.remedy.command, "    ")
    return lines


def _effects(cause: Cause) -> list[str]:
    """The worst first. Subjects with the same message share a line."""
    by_message = defaultdict(list)
    # A taint's victim is told of once, though several checks may have found it.
    firsts = {finding.remedy.target: finding for finding in reversed(cause.findings)}
    for finding in (each for each in cause.findings if not cause.taints or firsts[each.remedy.target] is each):
        by_message[finding.message].append(finding.subject)
    groups = list(by_message.items())
    items = [f"{some(subjects, 1)}: {message}" for message, subjects in groups[:_EFFECTS]]
    if rest := [subject for _, subjects in groups[_EFFECTS:] for subject in subjects]:
        items.append(f"Also {some(rest, 1)}, with the details in -o wide.")
    return _items(items)


def unseen(report: Report, wide: bool) -> list[str]:
    return bullets("Not seen, and so not known to be safe:", report.unseen, limit(5, wide), "yellow")


def next_step(report: Report) -> list[str]:
    if report.next_command:
        return command(report.next_command, "Next: ")
    if report.exit_code("warning") == 1:
        return ["Next: follow the first remedy."]
    return ["Next: supply what was not seen." if report.unseen else "Next: nothing to fix."]
