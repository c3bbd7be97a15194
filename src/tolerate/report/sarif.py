"""`check -f` as SARIF 2.1.0, which code hosts show on the lines of a pull request."""

import os
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote

from tolerate.kube.base import Ref
from tolerate.kube.snapshot import Place, Snapshot
from tolerate.report.text import harmless, harmless_command
from tolerate.results.findings import Finding, Report
from tolerate.sources.files import locate

_LEVELS = {"error": "error", "warning": "warning", "info": "note"}


def sarif_log(report: Report, snapshot: Snapshot) -> dict[str, Any]:
    places = _places(report, snapshot)
    # Code hosts drop a result that has no place, so one about the whole input is put at its start.
    start = next(iter(snapshot.places.values()), None)
    codes = sorted({finding.code for finding in report.findings})
    rules = [{"id": code, "shortDescription": {"text": code.replace("-", " ").capitalize()}} for code in codes]
    invocation = {
        "executionSuccessful": not report.unseen,
        "toolExecutionNotifications": [
            {"level": "error", "message": _message(f"Not seen: {item}")} for item in report.unseen
        ],
    }
    run = {
        "tool": {"driver": {"name": "tolerate", "version": version("kubectl-tolerate"), "rules": rules}},
        "invocations": [invocation],
        "results": [
            _result(finding, places.get(finding.subject) or places.get(finding.remedy.target) or start)
            for finding in report.findings
        ],
    }
    return {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}


def _places(report: Report, snapshot: Snapshot) -> Mapping[str, Place]:
    names = {name for finding in report.findings for name in (finding.subject, finding.remedy.target)}
    known: list[Ref] = [*snapshot.workloads, *snapshot.places]
    return {str(ref): place for ref, place in locate(snapshot, (ref for ref in known if str(ref) in names)).items()}


def _result(finding: Finding, place: Place | None) -> dict[str, Any]:
    location: dict[str, Any] = {"logicalLocations": [{"fullyQualifiedName": finding.subject, "kind": "resource"}]}
    if place:
        location["physicalLocation"] = {
            "artifactLocation": {"uri": _uri(place.file)},
            "region": {"startLine": place.line},
        }
    remedy = finding.remedy
    command = remedy.command and harmless_command(remedy.command)
    lines = [f"{finding.subject}: {finding.message}", *finding.evidence, remedy.text, command]
    return {
        "ruleId": finding.code,
        "level": _LEVELS[finding.severity],
        "message": _message(*filter(None, lines)),
        "locations": [location],
    }


def _message(*lines: str) -> dict[str, str]:
    """In a message, braces mark a placeholder and `[text](target)` is a link."""
    text = "\n".join(map(harmless, lines))
    return {"text": text.replace("{", "{{").replace("}", "}}").replace("](", "] (")}


def _uri(file: str) -> str:
    """Relative to the working directory where it can be, since a code host matches it to the repository."""
    path = Path(os.path.normpath(Path(file).absolute()))
    if not path.is_relative_to(Path.cwd()):
        return path.as_uri()
    return quote(os.fsencode(path.relative_to(Path.cwd()).as_posix()))
