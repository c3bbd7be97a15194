import json

import pytest
from click.testing import CliRunner

from tolerate.cli.main import tolerate


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def invoke():
    """The command line, in this process."""
    return lambda *arguments: CliRunner().invoke(tolerate, [*map(str, arguments)], catch_exceptions=False)


@pytest.fixture
def export(invoke, dump, out):
    """Export these manifests to `out`, and return the JSON report."""

    def run(form, *manifests, command=("fix", "sunk")):
        result = invoke(*command, "-f", dump(*manifests), "--export", form, "--dir", out, "-o", "json")
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    return run
