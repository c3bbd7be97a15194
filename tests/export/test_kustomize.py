"""The Component, through the real kustomize."""

import json

import yaml

from tests.support.exports import (
    AWKWARD_ADDED,
    AWKWARD_TAINT,
    AWKWARD_TOLERATIONS,
    critical,
    documents,
    kustomize_build,
    tolerations_by_ref,
)
from tests.support.objects import LOCK_TOLERATION, cronjob, daemonset, deployment, node_affinity, pod_affinity


def as_base(*manifests):
    return "\n---\n".join(map(json.dumps, manifests))


def test_the_corpus_passes_check_and_keeps_every_toleration(export, corpus, invoke, tmp_path):
    original = corpus()
    assert invoke("check", "sunk", "-f", corpus.folder).exit_code == 1
    export("kustomize", original)
    built = kustomize_build(tmp_path, yaml.safe_dump_all(original))

    (tmp_path / "built.yaml").write_text(built)
    assert invoke("check", "sunk", "-f", tmp_path / "built.yaml").exit_code == 0
    after = tolerations_by_ref(documents(built))
    for ref, before in tolerations_by_ref(original).items():
        assert after[ref] in (before, [LOCK_TOLERATION, *before]), ref
    assert kustomize_build(tmp_path, built) == built


def test_awkward_text_stays_text(export, tmp_path):
    agents = [daemonset(name, tolerations=AWKWARD_TOLERATIONS) for name in ("true/1e3", "y/a.b", 'y/q"${x}(')]
    bystander = daemonset("y/axb", tolerations=[{"operator": "Exists"}])
    export("kustomize", agents, bystander, command=("fix", AWKWARD_TAINT))
    base = yaml.safe_dump_all([*agents, bystander], default_style='"')
    lists = tolerations_by_ref(documents(kustomize_build(tmp_path, base)))
    assert lists.pop("DaemonSet/y/axb") == [{"operator": "Exists"}]
    assert list(lists.values()) == [[AWKWARD_ADDED, *AWKWARD_TOLERATIONS]] * 3


def test_it_reaches_a_base_that_leaves_the_namespace_to_its_overlay(export, tmp_path):
    export("kustomize", daemonset("logs/agent"))
    base = daemonset("agent")
    del base["metadata"]["namespace"]
    built = documents(kustomize_build(tmp_path, as_base(base), namespace="logs"))
    assert tolerations_by_ref(built) == {"DaemonSet/logs/agent": [LOCK_TOLERATION]}


def test_a_namesake_in_default_is_left_alone(export, tmp_path):
    both = [critical("kube-system/web"), deployment("web")]
    export("kustomize", both)
    assert tolerations_by_ref(documents(kustomize_build(tmp_path, as_base(*both)))) == {
        "Deployment/kube-system/web": [LOCK_TOLERATION],
        "Deployment/default/web": [],
    }


def test_a_cron_job_is_patched_in_its_job_template(export, tmp_path):
    export("kustomize", cronjob("report"), command=("fix", "sunk", "--only", "cj/report"))
    (built,) = documents(kustomize_build(tmp_path, as_base(cronjob("report"))))
    assert built["spec"]["jobTemplate"]["spec"]["template"]["spec"]["tolerations"] == [LOCK_TOLERATION]


def test_spread_replaces_the_slip_and_keeps_node_affinity(export, tmp_path):
    web = deployment("web", 2, affinity=pod_affinity("web") | node_affinity({"pool": "true"}))
    export("kustomize", web, command=("spread", "deploy/web"))
    (built,) = documents(kustomize_build(tmp_path, as_base(web)))
    affinity = built["spec"]["template"]["spec"]["affinity"]
    assert affinity.pop("podAntiAffinity")
    assert affinity == node_affinity({"pool": "true"})
