"""Seeded drains, rolls and lost zones on nearly full clusters: what `check` predicts, and what Kubernetes then does.

Many scenes share one control plane. Each has its own nodes and namespace, so none bears on another.
"""

import json
import os
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from random import Random
from typing import NamedTuple

from tests.support import objects as o
from tests.support.asking import ask
from tests.support.objects import HOSTNAME, ZONE

CPUS = 4
PRIORITIES = {"low": -10, "high": 1000}
# kubectl asks again every 5 s, so a drain under which nothing has moved for this long waits for ever.
_STUCK_SECONDS = 12
_KINDS = ("Node", "Namespace", "Pod", "Deployment", "ReplicaSet", "StatefulSet", "PodDisruptionBudget")
_UNREACHABLE = "node.kubernetes.io/unreachable"


class Scene(NamedTuple):
    name: str
    mixed: bool
    nodes: list
    workloads: list
    budgets: list
    # --drain, --roll or --lose; the nodes' names; and the surge of a roll.
    verb: str
    targets: list
    surge: int

    @property
    def flags(self):
        pace = ["--surge", str(self.surge), "--max-unavailable", str(1 - self.surge)] if self.verb == "--roll" else []
        return [*(word for name in self.targets for word in (self.verb, name)), *pace]


class Played(NamedTuple):
    scene: Scene
    dump: list
    report: dict
    finished: bool
    # By workload name.
    stranded: dict

    @property
    def harm_came(self):
        return not self.finished or bool(self.stranded)

    @property
    def warned_of_chance(self):
        return any(finding["code"] == "tight-fit" for finding in self.report["findings"])

    @property
    def predicted(self):
        stranded = {
            each["ref"].split("/")[-1]: each["stranded"] for each in self.report["workloads"] if each["stranded"]
        }
        return (self.report["drain"] or {"finishes": True})["finishes"], stranded

    @property
    def faults(self):
        found = {
            "Safe, and harm came": self.harm_came and self.report["verdict"].startswith("Safe"),
            "inexact": not self.warned_of_chance and self.predicted != (self.finished, self.stranded),
            "unknown": self.report["unseen"] or any(each["outcome"] == "unknown" for each in self.report["workloads"]),
        }
        return [fault for fault, applies in found.items() if applies]


def scene(seed):
    random, name = Random(seed), f"s{seed}"
    zones = [f"{name}-{letter}" for letter in "abc"]
    nodes = [
        o.node(f"{name}-n{n}", labels={"scene": name, ZONE: zones[n % 3]}, cpu=CPUS)
        for n in range(random.randint(4, 7))
    ]
    mixed, left = bool(seed % 2), random.uniform(0.6, 1) * len(nodes) * CPUS
    workloads, budgets = [], []
    while left >= 1:
        cpu = random.choice([size for size in (0.25, 0.5, 1, 1, 1.5, 2) if size <= left]) if mixed else 1
        replicas, app = min(random.randint(1, 5), int(left / cpu)), f"w{len(workloads)}"
        workloads.append(_workload(random, name, app, replicas, cpu))
        if random.random() < 0.35:
            rule = random.choice(
                [{"maxUnavailable": 1}] * 4 + [{"minAvailable": "50%"}, {"minAvailable": replicas // 2}]
            )
            spec = rule | {"selector": {"matchLabels": {"app": app}}}
            budgets.append(o.manifest("policy/v1", "PodDisruptionBudget", f"{name}/{app}", spec=spec))
        left -= replicas * cpu
    verb, names = random.choice(["--drain"] * 4 + ["--lose", "--roll"]), [node["metadata"]["name"] for node in nodes]
    targets = names[random.randrange(3) :: 3] if verb == "--lose" else random.sample(names, random.choice([1, 1, 2]))
    return Scene(name, mixed, nodes, workloads, budgets, verb, sorted(targets), random.randint(0, 1))


def _workload(random, scene, app, replicas, cpu):
    policy = random.choice(["Honor", "Ignore"])
    rule = random.choice(
        [
            *[{}] * 5,
            {"affinity": o.anti_affinity(app)},
            {
                "topology_spread_constraints": [
                    o.spread(app, random.choice([ZONE, ZONE, HOSTNAME]), node_taints_policy=policy)
                ]
            },
        ]
    )
    kind = random.choice([o.deployment] * 5 + [o.statefulset])
    return kind(
        f"{scene}/{app}",
        replicas,
        requests={"cpu": f"{int(cpu * 1000)}m"},
        node_selector={"scene": scene},
        priority_class_name=random.choice([None] * 4 + [*PRIORITIES]),
        tolerations=[o.toleration(f"{_UNREACHABLE}:NoExecute", 1)],
        termination_grace_period_seconds=1,
        **rule,
    )


def play(cluster, seeds, folder):
    scenes = [scene(seed) for seed in seeds]
    api = "scheduling.k8s.io/v1"
    classes = [o.manifest(api, "PriorityClass", name, namespaced=False, value=n) for name, n in PRIORITIES.items()]
    cluster.create(classes, [each.nodes for each in scenes])
    cluster.create([each.workloads for each in scenes])
    _scale_to_what_runs(cluster, scenes)
    cluster.create([each.budgets for each in scenes])
    cluster.wait_until(lambda: all(each["status"].get("conditions") for each in cluster.list("PodDisruptionBudget")))
    everything = [item for kind in _KINDS for item in cluster.list(kind)]
    dumps = [[*classes, *(item for item in everything if _scene_of(item) == each.name)] for each in scenes]
    reports = [predict(each, dump, folder) for each, dump in zip(scenes, dumps, strict=True)]

    before, lost = _running(cluster, ()), {name for each in scenes if each.verb == "--lose" for name in each.targets}
    cluster.kubelet.hold_terminating = lambda pod: pod["spec"].get("nodeName") in lost
    with ThreadPoolExecutor(len(scenes)) as pool:
        finished = list(pool.map(lambda each: _ACTS[each.verb](cluster, each), scenes))
    cluster.settle()
    stranded = before - _running(cluster, lost)
    return [
        Played(each, dump, report, done, {app: n for (namespace, app), n in stranded.items() if namespace == each.name})
        for each, dump, report, done in zip(scenes, dumps, reports, finished, strict=True)
    ]


def predict(scene, dump, folder):
    (path := folder / f"{scene.name}.json").write_text(json.dumps(dump))
    return ask("check", *scene.flags, "-f", path, "--assume-complete", "-o", "json").json


def _scene_of(item):
    metadata = item["metadata"]
    return metadata.get("namespace") or metadata["name"].partition("-")[0]


def _running(cluster, dead):
    pods = (pod for pod in cluster.pods() if pod["spec"].get("nodeName") not in (None, *dead))
    metadata = (pod["metadata"] for pod in pods if "deletionTimestamp" not in pod["metadata"])
    return Counter((each["namespace"], each["labels"]["app"]) for each in metadata)


def _scale_to_what_runs(cluster, scenes):
    running = _running(cluster, ())
    for item in (item for each in scenes for item in each.workloads):
        namespace, name = item["metadata"]["namespace"], item["metadata"]["name"]
        if running[namespace, name] < item["spec"]["replicas"]:
            cluster.patch(f"{item['kind']}/{namespace}/{name}", {"spec": {"replicas": running[namespace, name]}})
    cluster.settle()


def _cordon(cluster, names):
    # The sandbox has no node lifecycle controller to add the taint.
    cluster.taint(*names, taint=o.taint("node.kubernetes.io/unschedulable:NoSchedule"), settle=False)
    cluster.kubectl("cordon", *names)


def _drain(cluster, scene):
    _cordon(cluster, scene.targets)
    # Like kubectl with a timeout, it goes on after a node that fails.
    return all([_kubectl_drain(cluster, scene, name) for name in scene.targets])  # noqa: C419


def _roll(cluster, scene):
    for name in scene.targets:
        old = next(node for node in scene.nodes if node["metadata"]["name"] == name)
        new = o.node(f"{name}-new", labels={key: old["metadata"]["labels"][key] for key in ("scene", ZONE)}, cpu=CPUS)
        cluster.create([new] * scene.surge, settle=False)
        _await_quiet(cluster, scene)
        _cordon(cluster, [name])
        if not _kubectl_drain(cluster, scene, name):
            return False
        cluster.delete(f"Node/{name}")
        _await_quiet(cluster, scene)
        cluster.create([new] * (1 - scene.surge), settle=False)
    return True


def _lose(cluster, scene):
    # The node lifecycle controller marks the pods long before any is evicted, so the budgets have heard of it.
    unready = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
    for pod in cluster.list("Pod", scene.name):
        if pod["spec"].get("nodeName") in scene.targets:
            cluster.patch(f"Pod/{scene.name}/{pod['metadata']['name']}", unready, subresource="status")
    cluster.wait_until(lambda: _budgets_are_current(cluster, scene), 60)
    for effect in ("NoSchedule", "NoExecute"):
        cluster.taint(*scene.targets, taint=o.taint(f"{_UNREACHABLE}:{effect}"), settle=False)
    _await_quiet(cluster, scene)
    return True


def _budgets_are_current(cluster, scene):
    pods = (pod for pod in cluster.list("Pod", scene.name) if pod["spec"].get("nodeName") not in (None, *scene.targets))
    healthy = Counter(pod["metadata"]["labels"]["app"] for pod in pods)
    budgets = cluster.list("PodDisruptionBudget", scene.name)
    return all(each["status"]["currentHealthy"] == healthy[each["metadata"]["name"]] for each in budgets)


_ACTS = {"--drain": _drain, "--roll": _roll, "--lose": _lose}


def _kubectl_drain(cluster, scene, name):
    command = [cluster.box.kubectl, "drain", name, "--ignore-daemonsets"]
    with subprocess.Popen(
        command, env=os.environ | cluster.env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as drain:
        # However slow the machine, it is not stuck before its first refusal.
        drain.stderr.readline()
        while True:
            _await_quiet(cluster, scene, _STUCK_SECONDS, lambda: drain.poll() is not None)
            if drain.poll() is not None or not _expire_disruptions(cluster, scene):
                break
        finished = drain.poll() == 0
        drain.kill()
    return finished


def _expire_disruptions(cluster, scene):
    """A budget that missed the end of a StatefulSet's pod takes its namesake for it, for two minutes. Skip those."""
    stale = [each for each in cluster.list("PodDisruptionBudget", scene.name) if each["status"].get("disruptedPods")]
    for name in (each["metadata"]["name"] for each in stale):
        forget = {"status": {"disruptedPods": None}}
        cluster.patch(f"PodDisruptionBudget/{scene.name}/{name}", forget, subresource="status")
    return bool(stale)


def _await_quiet(cluster, scene, seconds=3, done=lambda: False):
    seen, since = None, time.monotonic()
    while not done() and time.monotonic() - since < seconds:
        time.sleep(0.5)
        versions = [pod["metadata"]["resourceVersion"] for pod in cluster.list("Pod", scene.name)]
        if versions != seen:
            seen, since = versions, time.monotonic()
