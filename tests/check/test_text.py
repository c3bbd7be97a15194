import pytest

from tests.support import objects as o


def objects():
    nodes = [o.node("gpu-1", labels=o.COMPUTE), o.node("gpu-2", labels=o.COMPUTE), o.node("small", cpu=1)]
    dns, service = o.cluster_dns(requests={"cpu": 2})
    return [
        nodes,
        service,
        o.with_pods(dns, "gpu-1", "gpu-2"),
        o.with_pods(o.daemonset("net/flannel", host_paths=["/etc/cni/net.d"]), "gpu-1", "gpu-2", "small"),
        o.with_pods(o.deployment("shop/web"), "gpu-1"),
        o.with_pods(o.deployment("shop/gang", scheduler_name="volcano"), "gpu-2"),
    ]


@pytest.mark.parametrize("form", ["text", "wide"])
def test_check(tolerate, dump, snapshot, tmp_path, form):
    assert tolerate("check", "sunk", "-f", dump(objects()).name, "-o", form, cwd=tmp_path).text == snapshot


def test_the_plan(tolerate, dump, snapshot):
    assert tolerate("fix", "sunk", "--dry-run", "-f", dump(objects())).text == snapshot


def test_a_large_report_stays_short_and_narrow(tolerate, dump):
    workloads = [o.with_pods(o.daemonset(f"team-{n}/{'agent' * 9}-{n}"), "a") for n in range(400)]
    lines = tolerate("check", "sunk", "-f", dump(o.node("a"), workloads)).stdout.splitlines()
    assert len(lines) < 40
    assert max(map(len, lines)) <= 100


def test_suggested_commands_go_to_the_same_cluster(cluster, tolerate):
    cluster.create(o.node("a"), o.daemonset("kube-system/agent"))
    report = tolerate("check", "sunk", "--kubeconfig", cluster.kubeconfig, "-o", "json").json
    assert report["nextCommand"] == f"tolerate fix --kubeconfig={cluster.kubeconfig} sunk"
