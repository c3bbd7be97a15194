import os
import sys
import tomllib
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.support.command import Result
from tolerate.cli.main import tolerate


@pytest.fixture(scope="session")
def root():
    return Path(__file__).parents[2]


@pytest.fixture
def in_process():
    """Like `tolerate`, for commands that only read files."""

    def call(*arguments, **options):
        done = CliRunner().invoke(tolerate, [*map(str, arguments)], catch_exceptions=False, **options)
        return Result(done.exit_code, done.stdout, done.stderr)

    return call


@pytest.fixture
def installed(root, tmp_path, monkeypatch, kubectl_on_path):
    """Puts the executables that the project declares on PATH."""
    (folder := tmp_path / "bin").mkdir()
    for name, target in tomllib.loads((root / "pyproject.toml").read_text())["project"]["scripts"].items():
        module, function = target.split(":")
        (folder / name).write_text(f"#!{sys.executable}\nfrom {module} import {function}\n{function}()\n")
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
