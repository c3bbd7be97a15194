"""The HTML form of `check` and `coverage`: one page that loads nothing."""

import base64
import hashlib
import html
import math
from collections import Counter
from collections.abc import Iterable
from importlib.resources import files

from tolerate.kube.wording import count
from tolerate.report.heat import WORST_FIRST, Heat, HeatMap, HeatRow
from tolerate.report.text import harmless, harmless_command, verdict_colour
from tolerate.results.coverage import CoverageReport
from tolerate.results.findings import SEVERITIES, Finding
from tolerate.results.impacts import CheckReport

_MOST_ROWS = 1000
_SHADES = 3


class Markup(str):
    """What `tag` has made. Any other string is text, and is escaped."""


def tag(name: str, /, *children: str | Iterable[str], **attributes: str) -> Markup:
    """An attribute's underscores become hyphens, and a last one is dropped: `class_`, `data_code`."""
    spelt = "".join(f' {key.rstrip("_").replace("_", "-")}="{_escaped(value)}"' for key, value in attributes.items())
    if name in ("meta", "input"):
        return Markup(f"<{name}{spelt}>")
    parts = (part for child in children for part in ([child] if isinstance(child, str) else child))
    return Markup(f"<{name}{spelt}>{''.join(map(_escaped, parts))}</{name}>")


def _escaped(text: str) -> str:
    return text if isinstance(text, Markup) else html.escape(harmless(text))


def render_page(report: CheckReport | CoverageReport, heat: HeatMap | None) -> str:
    style, script = (Markup(files(__package__).joinpath(name).read_text()) for name in ("page.css", "page.js"))
    policy = f"default-src 'none'; style-src '{_digest(style)}'; script-src '{_digest(script)}'"
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"tolerate: {report.verdict}"),
        tag("style", style),
    )
    body = tag(
        "body",
        _header(report),
        _unseen(report.unseen),
        tag("input", id="search", type="search", placeholder="Filter by any words", aria_label="Filter"),
        _heat_map(heat) if heat and heat.rows else (),
        _findings(report.findings),
        tag("script", script),
    )
    # In ASCII, it survives whatever encoding a shell redirects it in.
    return f"<!doctype html>\n{tag('html', head, body, lang='en')}".encode("ascii", "xmlcharrefreplace").decode()


def _digest(source: str) -> str:
    return f"sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}"


def _header(report: CheckReport | CoverageReport) -> Markup:
    return tag(
        "header",
        tag("h1", report.verdict),
        (tag("p", sentence) for sentence in report.scope),
        tag("p", "Next: ", tag("code", report.next_command)) if report.next_command else (),
        class_=verdict_colour(report.exit_code()),
    )


def _unseen(unseen: tuple[str, ...]) -> Markup:
    if not unseen:
        return Markup()
    items = tag("ul", (tag("li", item) for item in unseen))
    return tag("section", tag("h2", "Not seen, and so not known to be safe"), items, id="unseen")


def _heat_map(heat: HeatMap) -> Markup:
    rows = sorted(heat.rows, key=lambda row: (WORST_FIRST.index(row.tone), row.role is None, row.ref))
    left_out = Counter(row.status for row in rows[_MOST_ROWS:])
    tally = ", ".join(f"{number:,} {status}" for status, number in left_out.items())
    pools = (
        tag("th", name, tag("small", count(nodes, "node")) if nodes else (), scope="col")
        for name, nodes in heat.columns.items()
    )
    table = tag(
        "table",
        tag("thead", tag("tr", tag("th", "Workload", scope="col"), tag("th", "Outcome", scope="col"), pools)),
        tag("tbody", (_row(row, heat.columns) for row in rows[:_MOST_ROWS])),
    )
    return tag(
        "section",
        tag("h2", "Workloads by node pool ", tag("output", id="rows-shown")),
        tag("p", heat.caption),
        tag("p", (tag("span", meaning, class_=f"key {tone}") for tone, meaning in heat.legend.items())),
        tag("div", table, class_="scroll", tabindex="0"),
        tag("p", f"These are the worst {_MOST_ROWS:,}. The rest are in -o json: {tally}.") if left_out else (),
        id="map",
    )


def _row(row: HeatRow, columns: Iterable[str]) -> Markup:
    return tag(
        "tr",
        tag("th", tag("button", row.ref), " ", tag("small", row.role or "application"), scope="row"),
        tag("td", tag("span", row.status, class_=f"key {row.tone}")),
        (_cell(row.cells[column]) if column in row.cells else tag("td") for column in columns),
    )


def _cell(heat: Heat) -> Markup:
    return tag("td", heat.text, class_=f"{heat.tone} shade-{math.ceil(heat.share * _SHADES)}", title=heat.detail)


def _findings(findings: tuple[Finding, ...]) -> Markup:
    severities = Counter(finding.severity for finding in findings)
    codes = Counter(finding.code for finding in findings)
    filters = tag(
        "div",
        (
            tag("label", tag("input", type="checkbox", value=name, checked=""), f" {name} ({severities[name]:,})")
            for name in SEVERITIES
        ),
        tag(
            "select",
            tag("option", "every code", value=""),
            (tag("option", f"{code} ({number:,})", value=code) for code, number in sorted(codes.items())),
            id="code",
            aria_label="Code",
        ),
        id="filters",
    )
    heading = tag("h2", "Findings ", tag("output", id="findings-shown"))
    return tag("section", heading, filters, map(_finding, findings), id="findings")


def _finding(finding: Finding) -> Markup:
    remedy = finding.remedy
    return tag(
        "article",
        tag("h3", tag("span", finding.severity, class_="key"), " ", finding.subject, " ", tag("small", finding.code)),
        tag("p", finding.message),
        tag("ul", (tag("li", item) for item in finding.evidence)) if finding.evidence else (),
        tag("p", tag("b", "Remedy: "), remedy.text),
        tag("p", tag("code", harmless_command(remedy.command))) if remedy.command else (),
        data_severity=finding.severity,
        data_code=finding.code,
    )
