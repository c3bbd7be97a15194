"""Reading the report of a change."""


def change(result, ref):
    return next(entry for entry in result.json["changes"] if entry["ref"] == ref)
