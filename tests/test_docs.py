import re
import shlex
import shutil
from pathlib import Path

import click
import pytest

from tolerate.checks.registry import all_codes
from tolerate.cli.main import tolerate as commands

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("skills/*/*.md")]


def examples():
    """The arguments of each `tolerate` in a shell block."""
    for page in PAGES:
        for block in re.findall(r"```(?:sh|console)\n(.*?)```", page.read_text(), re.DOTALL):
            for command in re.findall(r"(?m)(?:^ *(?:\$ )?|\| )tolerate ([^|>#\n]*)", block.replace("\\\n", "")):
                yield tuple(shlex.split(command))


EXAMPLES = sorted(set(examples()))
OFFLINE = [each for each in EXAMPLES if "-f" in each and each[each.index("-f") + 1].startswith("examples/")]


def test_every_example_uses_real_commands_and_flags():
    assert len(EXAMPLES) > 30
    for name, *arguments in EXAMPLES:
        command = commands.get_command(click.Context(commands), name)
        known = {flag for parameter in command.params for flag in parameter.opts} | {"-"}
        assert {word.partition("=")[0] for word in arguments if word.startswith("-")} <= known, name


@pytest.mark.parametrize("arguments", OFFLINE, ids=" ".join)
def test_an_offline_example_runs(tolerate, tmp_path, arguments):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    result = tolerate(*arguments, cwd=tmp_path)
    assert (result.code in (0, 1, 3), bool(result.stdout), result.stderr) == (True, True, "")


def test_the_readme_shows_real_output(tolerate):
    command, *shown = re.search(r"```console\n\$ (.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1].splitlines()
    printed = iter(tolerate(*shlex.split(command)[1:], cwd=ROOT).stdout.splitlines())
    assert [line for line in shown if line != "..." and line not in printed] == []


def test_every_link_leads_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())]
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


def test_every_finding_code_has_a_section():
    # Plans, exports and probes have findings too, and are not checks.
    others = "".join(path.read_text() for path in (ROOT / "src").rglob("*.py") if path.parent.name != "checks")
    codes = all_codes() | set(re.findall(r'\bcode ?= ?"([a-z-]+)"', others))
    assert {"workload-down", "pending-on-taint", "toleration-shadowed", "probe-failed"} <= codes
    assert codes - set(re.findall(r"(?m)^### `?([a-z-]+)`?$", "".join(page.read_text() for page in PAGES))) == set()
