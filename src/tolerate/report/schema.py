"""The JSON Schema of the JSON reports, from the types that they are encoded from."""

from collections.abc import Iterable
from typing import Any

import msgspec

from tolerate.plan.placement import SpreadReport
from tolerate.results.coverage import CoverageReport
from tolerate.results.findings import Diagnosis, Report, WhyReport
from tolerate.results.fleet import FleetReport
from tolerate.results.impacts import CheckReport
from tolerate.results.plans import ChangeReport, ExportReport
from tolerate.results.verification import VerifyReport

REPORTS: dict[str, tuple[type[Report], ...]] = {
    "check": (CheckReport, FleetReport[CheckReport]),
    "fix": (ChangeReport, ExportReport),
    "undo": (ChangeReport,),
    "verify": (VerifyReport, FleetReport[VerifyReport]),
    "why": (WhyReport,),
    "coverage": (CoverageReport,),
    "spread": (SpreadReport, ExportReport),
}


def json_schema(commands: Iterable[str]) -> dict[str, Any]:
    """It accepts any report of these commands. Keys may be added within a version, so unknown ones are allowed."""
    reports = dict.fromkeys(report for command in commands for report in REPORTS[command])
    (*references, _), types = msgspec.json.schema_components([*reports, Diagnosis])
    for described in types.values():
        # A default makes a key optional to read, but every key is written.
        described["required"] = list(described["properties"])
        for name, field in described["properties"].items():
            default = field.pop("default", None)
            if name == "version":
                field["const"] = default
    if "Taint" in types:
        # As in Kubernetes, an empty value is left out.
        types["Taint"]["required"].remove("value")
    # Any finding may be a diagnosis, which has more keys.
    types["Finding"]["properties"] = types.pop("Diagnosis")["properties"]
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A report of tolerate",
        "anyOf": references,
        "$defs": types,
    }
