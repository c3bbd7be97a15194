"""Commands on a real control plane, against the kubectl way of doing the same."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager

from bench import clusters
from bench.clusters import SELECTOR, TAINT
from bench.files import CHECK, evicts, says
from bench.timing import TOLERATE, heading, resident, row, run, succeeded, timed
from tests.support import objects as o
from tests.support.cluster import Cluster
from tests.support.offline import THE_NINE
from tolerate.kube.kinds import IMPACT_KINDS
from tolerate.sandbox import Sandbox, binaries
from tolerate.sandbox.box import sample

_FIRST = json.dumps([{"op": "add", "path": "/spec/tolerations/0", "value": o.LOCK_TOLERATION}])


@contextmanager
def running(*objects, **options):
    with Sandbox(**options) as box:
        cluster = Cluster(box)
        cluster.create(objects, settle=False)
        cluster.settle(900)
        yield cluster


def start_up():
    heading("Start-up")
    kubectl = timed([binaries.control_plane() / "kubectl", "--help"], succeeded, times=21)
    row(
        "`--help`; `kubectl --help`",
        timed([TOLERATE, "--help"], succeeded, times=21).seconds,
        kubectl.seconds,
        at_most=2,
    )


def _loop():
    """Two reads and a patch for each of the nine: is it there, does it tolerate the lock, and if not, add it."""
    patch = json.dumps([{"op": "add", "path": "/spec/template/spec/tolerations", "value": [o.LOCK_TOLERATION]}])
    steps = [
        f"kubectl -n {namespace} get {kind}/{name} >/dev/null\n"
        f"kubectl -n {namespace} get {kind}/{name} -o 'jsonpath={{.spec.template.spec.tolerations}}' | grep -q sunk"
        f" || kubectl -n {namespace} patch {kind}/{name} --type=json -p '{patch}'"
        for kind, namespace, name in THE_NINE
    ]
    return ["sh", "-ec", "\n".join(steps)]


def the_nine():
    heading("The demo's cluster, with the nine")
    with running() as cluster:

        def reset():
            cluster.wipe()
            cluster.create(sample())
            time.sleep(0.5)

        def rest():
            cluster.settle()
            time.sleep(0.5)

        fix, env = [TOLERATE, "fix", "sunk", "--yes", "--no-wait"], cluster.env
        loop = timed(_loop(), lambda result: result.output.count(b"patched") == 9, env, times=7, before=reset)
        idle_loop = timed(_loop(), lambda result: result[1:3] == (0, b""), env, times=7, before=rest)
        ours = timed(fix, says("Patched: 8"), env, times=7, before=reset)
        idle = timed(fix, says("Patched: 0"), env, times=7, before=rest)
        row("`fix --no-wait`; the kubectl loop", ours.seconds, loop.seconds, faster=3)
        row("the same with nothing to do", idle.seconds, idle_loop.seconds, faster=2)


def until_settled():
    for nodes in (4, 12):
        heading(f"The nine on {nodes} nodes, with pods that take 2 s to start")
        with running() as cluster:
            _until_settled(cluster, nodes)


def _until_settled(cluster, nodes):
    objects = list(sample())
    have = sum(item["kind"] == "Node" for item in objects)
    objects += [o.node(f"extra-{n}", labels=o.COMPUTE) for n in range(nodes - have)]
    pods = set()

    def reset():
        cluster.wipe()
        cluster.create(objects)
        cluster.kubelet.delay = 2
        pods.clear()
        pods.update(cluster.uids())
        time.sleep(0.5)

    def protected_and_settled(result):
        statuses = [cluster.get(str(ref))["status"] for ref in THE_NINE]
        updated = all(
            s.get("updatedReplicas", s.get("updatedNumberScheduled")) == s.get("replicas", s.get("numberReady"))
            for s in statuses
        )
        return says("Patched: 8")(result) and updated and cluster.uids() == pods

    waits = [f"kubectl -n {namespace} rollout status {kind}/{name}" for kind, namespace, name in THE_NINE]
    *shell, script = _loop()
    theirs = timed([*shell, "\n".join([script, *waits])], succeeded, cluster.env, before=reset)
    ours = timed([TOLERATE, "fix", "sunk", "--yes"], protected_and_settled, cluster.env, times=7, before=reset)
    row("`fix`; the kubectl loop, then `rollout status`", ours.seconds, theirs.seconds, faster=10)


def big_daemon_set():
    heading("A DaemonSet with 1,000 running pods, as a user under flow control")
    agent = o.daemonset("agent", host_paths=["/var/log"], spec={"updateStrategy": {"type": "OnDelete"}})
    with running(clusters.nodes(1000), agent, o.rights("sam", (["*"], ["*"])), flow_control=True) as cluster:
        ours = timed(
            [TOLERATE, "fix", "sunk", "--yes", "--no-wait", "--as", "sam"], says("Patched: 1"), cluster.env, times=1
        )
        assert all(pod["spec"]["tolerations"][0] == o.LOCK_TOLERATION for pod in cluster.pods())
        throttled = sum(write.code == 429 for write in cluster.writes())
        cluster.settle()
        script = f"kubectl --as sam get pods -o name | xargs -P4 -n1 kubectl --as sam patch --type=json -p '{_FIRST}'"
        theirs = timed(
            ["sh", "-c", script], lambda result: result.output.count(b"patched") == 1000, cluster.env, times=1
        )
        row(
            f"`fix`, throttled {throttled} times; `kubectl patch`, four at a time",
            ours.seconds,
            theirs.seconds,
            faster=10,
        )


@contextmanager
def big_cluster():
    nodes = clusters.nodes(333)
    with running(nodes, clusters.system(), [*clusters.applications(10_000 - 4 * len(nodes), seed=1)]) as cluster:
        yield cluster


def ten_thousand_pods():
    with big_cluster() as cluster:
        heading("A live cluster of 333 nodes and 10,000 pods")
        reading(cluster)
        guarding(cluster)


def reading(cluster):
    env, pods = cluster.env, cluster.pods()
    tainted = set(cluster.names("Node", labels=SELECTOR))
    right = evicts(sum(clusters.is_evicted(pod, tainted) for pod in pods))
    check = timed([TOLERATE, *CHECK], right, env, times=5)
    memory = timed([TOLERATE, *CHECK], right, env, times=1, watch=True).megabytes
    kinds = ",".join(kind.PLURAL for kind in IMPACT_KINDS)
    as_json = timed(["kubectl", "get", kinds, "-A", "-o", "json"], succeeded, env, times=1, watch=True)
    wide = timed(["kubectl", "get", "pods", "-A", "-o", "wide"], lambda r: r.output.count(b"\n") > len(pods), env)
    row("`check`; `kubectl get` of the same, `-o json`", check.seconds, as_json.seconds, faster=6)
    row("its memory, with its `kubectl proxy`", memory, as_json.megabytes, unit="MB", faster=10)
    row("`check`; `kubectl get pods -A -o wide`", check.seconds, wide.seconds, faster=2)
    for what, paths in (
        ("the same objects", [kind.path() for kind in IMPACT_KINDS]),
        ("the pods alone", ["/api/v1/pods"]),
    ):
        download = timed(_curl(cluster, paths), succeeded, times=5)
        row(f"`check`; `curl` of {what}", check.seconds, download.seconds, at_most=1.3)

    namespace, name = (pods[-1]["metadata"][key] for key in ("namespace", "name"))
    why = timed([TOLERATE, "why", f"Pod/{namespace}/{name}"], says(name), env)
    describe = timed(
        ["sh", "-ec", f"kubectl describe -n {namespace} pod {name}; kubectl describe nodes"], succeeded, env, times=1
    )
    row("`why POD`; `kubectl describe` of it and the nodes", why.seconds, describe.seconds, faster=2)
    others = {
        "`coverage`": (["coverage"], says("dcgm-exporter")),
        "`verify`": (["verify", TAINT, "-l", SELECTOR, "--no-probe"], says("dcgm-exporter")),
        "`why`": (["why"], says("Next:")),
        "`check` with no change": (["check"], says("on 333 nodes")),
        "`snapshot`": (["snapshot"], says(name)),
    }
    for work, (arguments, right) in others.items():
        ours = timed([TOLERATE, *arguments], right, env, times=1)
        row(f"{work}; `kubectl get` of the same, `-o json`", ours.seconds, as_json.seconds, faster=2)


def _curl(cluster, paths):
    config = json.loads(cluster.kubeconfig.read_text())
    server, token = config["clusters"][0]["cluster"], config["users"][0]["user"]["token"]
    urls = [word for path in paths for word in ("-o", os.devnull, server["server"] + path)]
    # The API server would indent its answer for a client named curl, and HTTP/2 is slower on loopback.
    return [
        "curl",
        "-sSf",
        "--http1.1",
        "--user-agent",
        "bench",
        "--cacert",
        server["certificate-authority"],
        "-H",
        f"Authorization: Bearer {token}",
        *urls,
    ]


def guarding(cluster):
    """Each round of churn replaces a sixth of the pods."""
    assert run([TOLERATE, "fix", "sunk", "--yes"], cluster.env).code == 0
    command = [sys.executable, "-m", "tolerate", "guard", "sunk"]
    with subprocess.Popen(
        command, env=os.environ | cluster.env, stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL
    ) as guard:
        try:
            time.sleep(15)
            sizes, repairs = [resident(guard.pid)], []
            for ref in THE_NINE[4:8]:
                for team in range(10):
                    cluster.api.request("DELETE", f"/api/v1/namespaces/team-{team}/pods", {"gracePeriodSeconds": 0})
                repairs.append(_repair_time(cluster, str(ref)))
                cluster.settle(300)
                sizes.append(resident(guard.pid))
            assert guard.poll() is None
        finally:
            guard.terminate()
    row("`guard` with its proxy, idle; the limit", sizes[0], 150, unit="MB", at_most=1)
    row("`guard` under churn; the limit", max(sizes), 150, unit="MB", at_most=1)
    row("after four rounds; after the first", sizes[-1], sizes[1], unit="MB", at_most=1.05)
    row("its slowest repair under churn; the limit", max(repairs), 1, at_most=1)


def _repair_time(cluster, ref):
    cluster.patch(ref, {"spec": {"template": {"spec": {"tolerations": None}}}})
    start = time.perf_counter()
    cluster.wait_until(lambda: cluster.tolerations(ref))
    return time.perf_counter() - start
