"""Where the printed Deployment finds the API server, and its monitoring. Nothing here contacts a cluster."""

import json
import re
import subprocess

import pytest
import yaml

from tests.support import objects as o
from tests.support.debian import unpacked

PRINT = ("guard", "sunk", "--manifests", "--image=example.com/tolerate:1")
OWN = {"server": "https://api.example.com", "certificate-authority-data": "Y2E="}


def printed(result):
    assert result.code == 0, result.stderr
    return {item["kind"]: item for item in yaml.safe_load_all(result.stdout)}


def pod_of(result):
    return printed(result)["Deployment"]["spec"]["template"]["spec"]


def api_server_of(result):
    return dict(word.partition("=")[::2] for word in pod_of(result)["containers"][0]["args"]).get("--api-server")


@pytest.fixture
def kubeconfig(tmp_path, kubectl_on_path):
    def write(cluster):
        config = {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c"}}],
            "clusters": [{"name": "c", "cluster": cluster}],
        }
        (tmp_path / "config").write_text(json.dumps(config))
        return f"--kubeconfig={tmp_path / 'config'}"

    return write


@pytest.mark.parametrize(
    ("server", "used"),
    [
        ("https://A1.gr7.example.com", "https://A1.gr7.example.com:443"),
        ("https://192.0.2.1:6443/", "https://192.0.2.1:6443"),
        ("https://[2001:db8::1]:6443", "https://[2001:db8::1]:6443"),
    ],
)
def test_the_address_comes_from_the_kubeconfig(tolerate, kubeconfig, server, used):
    result = tolerate(*PRINT, kubeconfig(OWN | {"server": server}))
    assert api_server_of(result) == used
    assert f"{used}, from the kubeconfig" in result.stderr


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"server": "https://127.0.0.1:6443"}, "loopback"),
        ({"server": "https://[::1]:6443"}, "loopback"),
        ({"server": "https://0.0.0.0:6443"}, "loopback"),
        ({"server": "https://localhost:8443"}, "loopback"),
        ({"server": "http://api.example.com"}, "https://HOST[:PORT]"),
        ({"server": "https://example.com/k8s/clusters/c-1"}, "https://HOST[:PORT]"),
        ({"server": "https://sam:secret@api.example.com"}, "https://HOST[:PORT]"),
        ({"proxy-url": "socks5://sam:secret@127.0.0.1:1080"}, "proxy-url"),
        ({"tls-server-name": "kubernetes"}, "tls-server-name"),
        ({"insecure-skip-tls-verify": True, "certificate-authority-data": None}, "insecure-skip-tls-verify"),
        ({"certificate-authority-data": None}, "own authority"),
    ],
)
def test_an_address_that_would_not_work_in_a_pod_is_left_out_with_a_warning(tolerate, kubeconfig, change, reason):
    result = tolerate(*PRINT, kubeconfig(OWN | change))
    assert api_server_of(result) is None
    assert all(word in result.stderr for word in ("Warning", reason, "--api-server"))
    assert "secret" not in result.stdout + result.stderr


@pytest.mark.parametrize(("env", "reason"), [({"PATH": ""}, "kubectl"), ({"KUBECONFIG": "/dev/null"}, "no kubeconfig")])
def test_the_manifests_need_neither_kubectl_nor_a_kubeconfig(tolerate, kubectl_on_path, env, reason):
    result = tolerate(*PRINT, env=env)
    assert (api_server_of(result), reason in result.stderr) == (None, True)


@pytest.mark.parametrize(("given", "used"), [("https://127.0.0.1:7445", "https://127.0.0.1:7445"), ("service", None)])
def test_the_flag_wins_over_the_kubeconfig(tolerate, kubeconfig, given, used):
    result = tolerate(*PRINT, kubeconfig(OWN), "--api-server", given)
    assert api_server_of(result) == used
    assert (used or "kubernetes Service") in result.stderr


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ([*PRINT, "--api-server=https://sam:secret@api.example.com"], "https://HOST[:PORT]"),
        ([*PRINT, "--api-server=https://api.example.com:70000"], "https://HOST[:PORT]"),
        ([*PRINT, "--api-server=https://$(POD_IP)"], "https://HOST[:PORT]"),
        (["guard", "sunk", "--api-server=https://127.0.0.1:1"], "ServiceAccount"),
        (["guard", "sunk", "--monitoring"], "--manifests"),
        (["guard", "sunk", "--pod-network"], "--manifests"),
    ],
)
def test_wrong_usage(tolerate, arguments, said):
    result = tolerate(*arguments)
    assert (result.code, result.stdout, said in result.stderr, "secret" in result.stderr) == (2, "", True, False)


def test_the_pod_is_on_the_host_network_unless_told_otherwise(tolerate):
    assert [pod_of(tolerate(*PRINT, *flags))["hostNetwork"] for flags in ([], ["--pod-network"])] == [True, False]


def test_the_pod_monitor_finds_the_guards_port(tolerate):
    assert not printed(tolerate(*PRINT)).keys() & {"PodMonitor", "PrometheusRule"}
    objects = printed(tolerate(*PRINT, "--monitoring"))
    monitor, deployment = objects["PodMonitor"], objects["Deployment"]
    template = deployment["spec"]["template"]
    assert monitor["metadata"]["namespace"] == deployment["metadata"]["namespace"]
    assert monitor["spec"]["selector"] == {"matchLabels": template["metadata"]["labels"]}
    ports = template["spec"]["containers"][0]["ports"]
    assert monitor["spec"]["podMetricsEndpoints"] == [{"port": port["name"]} for port in ports]


def test_a_running_guard_serves_every_metric_that_an_alert_reads(cluster, guard, tolerate):
    [group] = printed(tolerate(*PRINT, "--monitoring"))["PrometheusRule"]["spec"]["groups"]
    read = [re.findall(r"\btolerate\w+", rule["expr"]) for rule in group["rules"]]
    assert read and all(read)
    cluster.create(o.node("a"))
    started = guard("sunk", "--listen", "0")
    wanted = {name for names in read for name in names}
    cluster.wait_until(lambda: wanted <= set(re.findall(r"(?m)^\w+", started.fetch("/metrics")[1])))


HEALTHY = {
    "tolerate_guard_in_touch": "1+0x20",
    'tolerate_guard_unprotected_workloads{cause="failed"}': "0+0x20",
    "tolerate_guard_events_lost_total": "3+0x20",
}


@pytest.mark.tools
@pytest.mark.parametrize(
    ("change", "firing"),
    [
        ({}, None),
        ({"tolerate_guard_in_touch": "1+0x7 0 0 1+0x10"}, None),
        ({"tolerate_guard_in_touch": "1 0+0x19"}, "TolerateGuardDown"),
        ({"tolerate_guard_in_touch": "1 stale"}, "TolerateGuardDown"),
        ({'tolerate_guard_unprotected_workloads{cause="failed"}': "0 2+0x19"}, "TolerateWorkloadUnprotected"),
        ({"tolerate_guard_events_lost_total": "0 0 1+0x18"}, "TolerateGuardEventsLost"),
    ],
)
def test_prometheus_fires_the_right_alert(tolerate, tmp_path, change, firing):
    rules = printed(tolerate(*PRINT, "--monitoring"))["PrometheusRule"]["spec"]
    expected = [{"labels": f'{{alertname="{firing}"}}', "value": 1}] if firing else []
    query = {"expr": 'count by (alertname) (ALERTS{alertstate="firing"})', "eval_time": "10m", "exp_samples": expected}
    series = [{"series": name, "values": values} for name, values in (HEALTHY | change).items()]
    case = {"interval": "1m", "input_series": series, "promql_expr_test": [query]}
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(rules))
    (tmp_path / "test.yaml").write_text(yaml.safe_dump({"rule_files": ["rules.yaml"], "tests": [case]}))
    promtool = unpacked("prometheus") / "usr/bin/promtool"
    result = subprocess.run([promtool, "test", "rules", "test.yaml"], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
