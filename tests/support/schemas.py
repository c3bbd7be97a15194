"""Holding a report to its published schema."""

from jsonschema import Draft202012Validator

from tolerate.report.schema import json_schema


def schema_errors(command, report):
    """Stricter than the schema, in that a key which it does not describe is an error too."""
    schema = json_schema([command])
    for described in schema["$defs"].values():
        described["additionalProperties"] = False
    errors = Draft202012Validator(schema).iter_errors(report)
    return [f"{cause.json_path}: {cause.message}" for error in errors for cause in error.context]
