import click

from tolerate.cli.output import as_json, write
from tolerate.report.schema import REPORTS, json_schema


@click.command()
@click.argument("of", required=False, type=click.Choice(list(REPORTS)))
def schema(of: str | None) -> None:
    """Print the JSON Schema of one command's -o json, or of them all.

    \b
    Example:
      tolerate schema check > check.schema.json
    """
    write(as_json(json_schema([of] if of else REPORTS)))
