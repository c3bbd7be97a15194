"""A budget is said to block the drain exactly when the real disruption controller allows no eviction."""

from tests.support import objects as o
from tests.support.migration import OLD, ON_OLD, ec2

CASES = {
    "one-spare": (o.deployment, {"minAvailable": 1}),
    "no-spare": (o.deployment, {"minAvailable": 2}),
    "rounded-up": (o.deployment, {"minAvailable": "51%"}),
    "a-tenth": (o.deployment, {"maxUnavailable": "10%"}),
    "none-at-all": (o.deployment, {"maxUnavailable": 0}),
    "bare-by-number": (o.pod, {"minAvailable": 0}),
    "bare-by-share": (o.pod, {"maxUnavailable": 1}),
    "job-by-share": (o.job, {"maxUnavailable": 1}),
}


def test_the_disruption_controller_agrees(cluster, tolerate):
    cluster.create(ec2("old", **ON_OLD))
    for name, (kind, _) in CASES.items():
        replicas = {"replicas": 2} if kind is o.deployment else {}
        cluster.create(kind(name, labels={"app": name}, **replicas), settle=False)
    cluster.settle()
    cluster.create(ec2("kept"))
    for name, (_, spec) in CASES.items():
        selector = {"selector": {"matchLabels": {"app": name}}}
        cluster.create(o.manifest("policy/v1", "PodDisruptionBudget", name, spec=spec | selector), settle=False)
    cluster.wait_until(lambda: all(each["status"].get("conditions") for each in cluster.list("PodDisruptionBudget")))

    findings = tolerate("check", "--remove", OLD, "-o=json").json["findings"]
    predicted = {finding["subject"].split("/")[-1] for finding in findings if finding["code"] == "budget-blocks-drain"}
    budgets = cluster.list("PodDisruptionBudget")
    assert predicted == {each["metadata"]["name"] for each in budgets if not each["status"]["disruptionsAllowed"]}
