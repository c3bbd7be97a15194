"""An export writes inside its folder, whole or not at all, and only over its own files."""

import pytest

from tests.support.exports import from_chart
from tests.support.objects import LOCK_TOLERATION, daemonset, deployment

TWO = [from_chart(daemonset("logs"), "fluent-bit", "logs"), daemonset("agent")]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_its_own_files_are_replaced(export):
    runs = [("fix", "sunk"), ("fix", "sunk"), ("fix", "gpu:NoExecute")]
    states = [export("kustomize", TWO, command=command)["files"][0]["state"] for command in runs]
    assert states == ["new", "unchanged", "replaced"]


@pytest.mark.parametrize("form", ["kustomize", "pulumi"])
def test_it_says_what_a_replacement_no_longer_covers(export, form):
    def warnings(manifests, *arguments):
        return [each["message"] for each in export(form, manifests, command=("fix", *arguments))["findings"]]

    assert warnings(TWO, "sunk") == warnings(TWO, "sunk") == []
    (narrowed,) = warnings(TWO, "sunk", "--only", "ds/agent")
    assert narrowed.endswith("no longer covers DaemonSet/default/logs for sunk.")
    # Once the earlier export is applied, its entry is part of the list that the next one keeps.
    assert warnings(daemonset("agent", tolerations=[LOCK_TOLERATION]), "gpu:NoSchedule") == []
    (other_taint,) = warnings(daemonset("agent"), "sunk")
    assert "DaemonSet/default/agent for gpu:NoSchedule" in other_taint


def test_an_export_of_spread_never_replaces_one_of_fix(export, invoke, dump, out):
    export("kustomize", TWO)
    before = contents(out)
    result = invoke("spread", "deploy/web", "-f", dump(deployment("web", 2)), "--export", "kustomize", "--dir", out)
    assert (result.exit_code, contents(out)) == (2, before)
    assert "the tolerations that it sets would be lost" in result.stderr


@pytest.mark.parametrize("whose", ["another's", "edited", "a link"])
def test_one_refused_file_means_that_none_is_written(export, invoke, dump, out, tmp_path, whose):
    export("kustomize", TWO)
    path = out / "kustomization.yaml"
    if whose == "a link":
        path.symlink_to(path.rename(tmp_path / "elsewhere.yaml"))
    else:
        path.write_text((path.read_text() if whose == "edited" else "") + "namePrefix: mine-\n")
    before = contents(out)
    result = invoke("fix", "sunk", "-f", dump(TWO), "--export", "auto", "--dir", out)
    assert result.exit_code == 2
    assert str(path) in result.stderr
    assert contents(out) == before


def test_names_from_the_input_stay_inside_and_apart(export, out, tmp_path):
    releases = ["../../up", "/etc/x", "a/b", "a_b", "A_b", "x" * 300]
    export("helm", [from_chart(daemonset(f"d{n}"), "fluent-bit", name) for n, name in enumerate(releases)])
    assert len(contents(out)) == len(releases)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["dump.json", "out"]


def test_a_dry_run_writes_nothing(export, out):
    report = export("auto", TWO, command=("fix", "sunk", "--dry-run"))
    assert (len(report["files"]), report["written"], out.exists()) == (2, False, False)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--export", "helm"], "--dir"),
        (["--dir", "out"], "--export"),
        (["--export", "auto", "--dir", "dump.json/out"], "Cannot write"),
    ],
)
def test_wrong_usage(invoke, dump, tmp_path, monkeypatch, flags, said):
    monkeypatch.chdir(tmp_path)
    result = invoke("fix", "sunk", "-f", dump(TWO), *flags)
    assert result.exit_code == 2
    assert said in result.stderr
