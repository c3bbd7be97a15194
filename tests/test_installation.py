"""Installed as users install it, and run far from the checkout."""

import os
import sys
from pathlib import Path

import pytest

from tests.support.command import run

ROOT = Path(__file__).parents[1]


@pytest.mark.tools
def test_the_wheel_holds_everything_and_needs_its_extra_only_for_the_demo(tmp_path):
    def call(*command):
        return run(command, env=os.environ, cwd=tmp_path, timeout=600)

    pip, tolerate = tmp_path / "env/bin/pip", tmp_path / "env/bin/tolerate"
    assert call(sys.executable, "-m", "venv", "env").code == 0
    assert call(pip, "wheel", "--no-deps", ROOT).code == 0
    (wheel,) = tmp_path.glob("*.whl")
    assert call(pip, "install", wheel).code == 0

    page = call(tolerate, "check", "sunk", "-f", ROOT / "examples/sunk-cluster.json", "-o", "html")
    assert (page.code, "coredns" in page.stdout) == (1, True)
    refused = call(tolerate, "demo")
    assert (refused.code > 0, "sandbox" in refused.stderr, "Traceback" in refused.stderr) == (True, True, False)

    assert call(pip, "install", f"{wheel}[sandbox]").code == 0
    assert "system pods stayed" in call(tolerate, "demo").stdout
