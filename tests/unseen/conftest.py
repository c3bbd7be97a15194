import pytest

from tests.support.asking import ask


@pytest.fixture
def report(dump):
    """A command's JSON report, with its exit code, on exactly these objects."""

    def run(command, *objects):
        result = ask(*command.split(), "-f", dump(*objects, complete=False), "-o", "json")
        return result.json | {"code": result.code, "text": result.stdout + result.stderr}

    return run
