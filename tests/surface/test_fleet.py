"""Several contexts at once: one real cluster under two names, one that refuses, and one that never answers."""

import json
import signal
import socket
from functools import partial

import psutil
import pytest

from tests.support import objects as o
from tests.support.schemas import schema_errors

AGENT = "DaemonSet/kube-system/agent"


@pytest.fixture
def fleet(cluster, closed_port, tmp_path):
    cluster.create(o.node("gpu-1"), o.daemonset("kube-system/agent"), o.cluster_dns(tolerations=[o.EVERYTHING]))
    config = json.loads(cluster.kubectl("config", "view", "--raw", "-o=json").stdout)
    real = config["contexts"][0]["context"]
    with socket.create_server(("127.0.0.1", 0)) as silent:
        ports = {"down": closed_port, "asleep": silent.getsockname()[1]}
        config["clusters"] += [{"name": n, "cluster": {"server": f"http://127.0.0.1:{p}"}} for n, p in ports.items()]
        contexts = {"east": real, "west": real} | {name: real | {"cluster": name} for name in ports}
        config["contexts"] = [{"name": name, "context": context} for name, context in contexts.items()]
        config["current-context"] = "down"
        (tmp_path / "config").write_text(json.dumps(config))
        yield {"KUBECONFIG": tmp_path / "config"}


def test_each_clusters_own_report_is_inside_one_object(fleet, tolerate):
    result = tolerate("check", "sunk", "--context=west", "--context=down", "--context=east", "-o=json", env=fleet)
    report = result.json
    assert (result.code, schema_errors("check", report)) == (1, [])
    assert [(c["context"], c["exitCode"]) for c in report["clusters"]] == [("west", 1), ("down", 3), ("east", 1)]
    assert report["clusters"][0]["report"] == tolerate("check", "sunk", "--context=west", "-o=json", env=fleet).json
    assert [(f["context"], f["subject"]) for f in report["findings"]] == [("west", AGENT), ("east", AGENT)]
    assert [item.split(": ")[:2] for item in report["unseen"]] == [["down", "Cannot reach the cluster"]]
    assert report["nextCommand"] == "tolerate fix --context=west sunk"


def test_verify_passes_only_if_every_cluster_was_seen(fleet, tolerate):
    verify = ("verify", "gpu:NoSchedule", "--no-probe", "--context=east", "-o=json")
    assert tolerate("fix", "gpu:NoSchedule", "--yes", "--in-place", "--context=east", env=fleet).code == 0
    whole, partial = (tolerate(*verify, f"--context={other}", env=fleet) for other in ("west", "misspelt"))
    assert (whole.code, whole.json["verdict"]) == (0, "Passed in 2 of 2 clusters.")
    assert (partial.code, partial.json["verdict"]) == (3, "No full answer for 1 of 2 clusters: misspelt.")
    assert schema_errors("verify", partial.json) == []


def test_a_cluster_that_hangs_holds_back_no_other_and_ctrl_c_leaves_nothing(fleet, tolerate):
    # A test run in the background would pass on its deafness to Ctrl-C.
    hearing = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    arguments = ("check", "sunk", "--all-contexts", "--request-timeout=10m")
    with tolerate.start(*arguments, env=fleet, preexec_fn=hearing) as running:
        try:
            headings = (line.split()[1] for line in running.stdout if line.startswith("== "))
            assert {next(headings) for _ in range(3)} == {"down", "east", "west"}
            children = psutil.Process(running.pid).children(recursive=True)
            running.send_signal(signal.SIGINT)
            assert running.wait(60) != 0
        finally:
            running.kill()
        assert "Traceback" not in running.stderr.read()
    assert children and psutil.wait_procs(children, 20)[1] == []
