import shlex

import pytest

from tests.support import objects as o
from tests.support.corpus import EKS


def with_status(result, status):
    return {check["name"]: check["detail"] for check in result.json["checks"] if check["status"] == status}


def test_it_fails_on_the_locked_corpus_and_passes_after_fix(cluster, corpus, tolerate):
    cluster.create(corpus.nodes(o.COMPUTE), corpus(*EKS))
    cluster.taint()
    cluster.forget_writes()
    broken = tolerate("verify", "sunk", "--no-probe", "-o", "json")
    failed = with_status(broken, "failed")
    assert broken.code == 1
    assert failed.keys() == {"system-daemonsets", "system-workloads", "cluster-dns", "webhooks", "evictions"}
    assert "dcgm-exporter" in failed["system-daemonsets"]
    assert all("coredns" in failed[name] for name in ("system-workloads", "cluster-dns", "evictions"))
    assert cluster.list("Pod", fields="status.phase=Failed") == []
    assert broken.json["nextCommand"] == "tolerate fix sunk"
    assert cluster.writes() == []

    assert tolerate("fix", "sunk", "--yes").code == 0
    cluster.settle()
    mended = tolerate("verify", "sunk", "--no-probe", "-o", "json")
    assert (mended.code, mended.json["unseen"]) == (0, [])
    assert "Deployment/kube-system/coredns" in [eviction["workload"] for eviction in mended.json["evictions"]]

    unprobed = tolerate("verify", "sunk", "-o", "json")
    assert (unprobed.code, with_status(unprobed, "skipped").keys()) == (3, {"exec", "dns-lookup"})


def test_the_probes_go_through_kubectl_exec(cluster, tolerate, tmp_path):
    login = o.pod("tenant-slurm/slurm-login-0", containers=[o.container("sshd")])
    cluster.create(o.node("cpu"), o.cluster_dns(tolerations=[o.EVERYTHING]), login)
    calls, stand_in = tmp_path / "calls", tmp_path / "kubectl"
    stand_in.write_text(
        f'#!/bin/sh\ncase " $* " in *" exec "*) echo "$*" >> {shlex.quote(str(calls))}; exit;; esac\n'
        f'exec {shlex.quote(str(cluster.box.kubectl))} "$@"\n'
    )
    stand_in.chmod(0o755)
    result = tolerate("verify", "sunk", "--context=sandbox", env={"PATH": f"{tmp_path}:{cluster.env['PATH']}"})
    assert result.code == 0, result.stdout
    assert calls.read_text().splitlines() == [
        f"--context=sandbox exec -n tenant-slurm slurm-login-0 -c sshd -- {command}"
        for command in ("true", "nslookup kubernetes.default")
    ]

    # The real kubectl finds no kubelet in the sandbox.
    real = tolerate("verify", "sunk", "--probe-pod", "deploy/coredns", "-n", "kube-system", "-o", "json")
    assert (real.code, [*with_status(real, "failed")]) == (1, ["exec"])


def test_what_cannot_be_read_is_skipped_and_never_passed(cluster, tolerate):
    allowed = ["nodes", "pods", "deployments", "replicasets", "services"]
    cluster.create(o.node("cpu"), o.cluster_dns(tolerations=[o.EVERYTHING]), o.rights("viewer", (["list"], allowed)))
    result = tolerate("verify", "sunk", "--no-probe", "--as", "viewer", "-o", "json")
    assert (result.code, [*with_status(result, "passed")]) == (3, ["nodes", "cluster-dns"])


def test_a_tenants_odd_quantities_and_an_unanswered_api_break_nothing(cluster, tolerate):
    amounts = ["1e200", "1e999", "1e+003", "7" * 5000, "0" * 5000 + "1"]
    pods = [o.pod(f"tenant/odd-{n}", requests={"cpu": each, "memory": each}) for n, each in enumerate(amounts)]
    cluster.create(o.node("cpu"), o.cluster_dns(tolerations=[o.EVERYTHING]), pods, o.apiservice("tenant/absent"))
    with pytest.raises(KeyError):
        cluster.list("NoSuchKind")
    result = tolerate("verify", "sunk", "--no-probe")
    assert result.code == 0, result.stdout + result.stderr
