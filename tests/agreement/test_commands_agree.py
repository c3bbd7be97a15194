"""What one command says of a cluster, no other contradicts."""

import json

from msgspec.structs import replace

from tests.support.asking import ask
from tolerate.cluster.state import ClusterState
from tolerate.platforms.catalogue import TaintClass
from tolerate.platforms.locks import parse_taint
from tolerate.simulate.simulation import simulate
from tolerate.sources.files import read_files

LASTING = (TaintClass.DEDICATED, TaintClass.HARDWARE, TaintClass.SYSTEM)
LOST = ("down", "degraded", "loops")


def disagreements(path):
    def report(*arguments):
        result = ask(*arguments, "-f", path, "-o", "json")
        assert result.code in (0, 1, 3), (arguments, result.stderr)
        return result.json

    snapshot = read_files([str(path)])
    if not (snapshot.nodes and snapshot.workloads):
        return
    audit, why = report("check"), report("why")
    yield from with_the_audit(audit, why)
    taints = {str(taint) for node in snapshot.nodes for taint in node.taints if taint.effect != "PreferNoSchedule"}
    for taint in sorted(taints):
        check, fix = report("check", taint), report("fix", taint, "--dry-run")
        yield from about_roles(audit, check, fix)
        yield from about_repairs(taint, check, fix, why)
        yield from about_working(check, report("verify", taint, "--no-probe"))
        # The audit expects a DaemonSet to miss unfit, foreign and control-plane nodes. A forecast is asked about them.
        if len(taints) == 1 and ClusterState(snapshot).taints.class_of(parse_taint(taint)) in LASTING:
            yield from about_outcomes(audit, check, snapshot)
    for command in {each["remedy"]["command"] for each in why["findings"] if each["remedy"]["action"] == "tolerate"}:
        yield from about_advice(command, report)


def by_ref(entries, key):
    return {entry["ref"]: entry[key] for entry in entries}


def with_the_audit(audit, why):
    if audit["verdict"].startswith("Nothing") and any(each["severity"] == "error" for each in why["findings"]):
        yield "why finds an error where the audit finds nothing"


def about_roles(audit, check, fix):
    roles = by_ref(audit["workloads"], "role")
    for ref, role in (*by_ref(check["workloads"], "role").items(), *by_ref(fix["changes"], "role").items()):
        if roles.get(ref, role) != role:
            yield f"{ref} is {roles[ref]} in the audit, and {role} elsewhere"


def about_outcomes(audit, check, snapshot):
    """The taint is on those nodes already, so its forecast is the audit, but for what is wrong without it too."""
    untainted = snapshot.replacing((), [replace(node, spec=replace(node.spec, taints=())) for node in snapshot.nodes])
    impacts = simulate(ClusterState(untainted)).impacts
    now = by_ref(audit["workloads"], "outcome")
    sound = {str(ref) for ref, impact in impacts.items() if impact.outcome == "unaffected"}
    for ref, outcome in by_ref(check["workloads"], "outcome").items():
        if ref in sound and outcome != now[ref]:
            yield f"{ref} is {now[ref]} in the audit, and {outcome} in the forecast"


def about_repairs(taint, check, fix, why):
    planned = {each["ref"] for each in fix["changes"] if each["result"] == "planned"}
    if planned and not any(each["role"] is None for each in fix["changes"]):
        suggested = (check["nextCommand"] or "").split()
        if check["verdict"].startswith("Not safe") and "fix" not in suggested:
            yield f"fix {taint} has work to do, and check suggests {suggested}"
    for finding in why["findings"]:
        remedy = finding["remedy"]
        warned = "not tolerate" in remedy["text"] and taint.partition(":")[0] in json.dumps(finding)
        if warned and remedy["action"] != "tolerate" and finding["subject"] in planned:
            yield f"why warns against what fix plans for {finding['subject']}"


def about_working(check, verify):
    broken = [each["ref"] for each in check["workloads"] if each["role"] and each["outcome"] in LOST]
    if broken and verify["verdict"].startswith("Working"):
        yield f"verify passes, and check says that {broken} break"


def about_advice(command, report):
    """What `why` says to tolerate, `fix` does not refuse."""
    words = (command or "").split()
    if "--only" in words:
        target = words[words.index("--only") + 1]
        taints = [word for word in words[2:] if word == "sunk" or word.endswith(("NoSchedule", "NoExecute"))]
        plan = report("fix", *taints, "--only", target, "--dry-run")
        if (result := by_ref(plan["changes"], "result")[target]) != "planned":
            yield f"why suggests {command}, which is {result}"


def test_on_random_clusters(dump, objects):
    assert list(disagreements(dump(objects))) == []


def test_on_every_incident(shared):
    paths = sorted((shared / "incidents").glob("*/cluster.yaml"))
    found = {path.parent.name: list(disagreements(path)) for path in paths}
    assert paths
    assert {name: each for name, each in found.items() if each} == {}
