import pytest

from tests.support import objects as o
from tests.support.offline import LOCK, snapshot_of
from tolerate.api.probes import probe
from tolerate.kube.base import Ref
from tolerate.kube.errors import InputError
from tolerate.results.verification import Ran
from tolerate.simulate.request import change_for

NODES = [o.node("cpu"), o.node("idle"), o.node("busy", taints=[o.LOCK])]
LOGIN = o.pod("tenant-slurm/slurm-login-0", node_name="cpu", containers=[o.container("munged"), o.container("sshd")])
OK, ADDRESS = Ran(0), Ran(0, "10.96.0.1       kubernetes.default.svc.cluster.local\n")
ABSENT = Ran(126, "", 'OCI runtime exec failed: exec: "it": executable file not found in $PATH: unknown')
NXDOMAIN = Ran(1, "** server can't find kubernetes.default: NXDOMAIN", "command terminated with exit code 1")
NO_SERVER = Ran(1, ";; connection timed out; no servers could be reached", "command terminated with exit code 1")
NO_TUNNEL = Ran(1, "", "Error from server: error dialing backend: dial unix /k.sock: no such file or directory")
FORBIDDEN = Ran(1, "", 'Error from server (Forbidden): pods "p" is forbidden')
QUOTED = Ran(1, "", 'error sending request: Post "https://n/exec?command=true&error=1": dial unix /k: no such file')
NO_ANSWER = Ran(0, "*** Can't find kubernetes.default: No answer")
SERVFAIL = Ran(1, "** server can't find kubernetes.default: SERVFAIL")
TRUE, NSLOOKUP, GETENT = "true", "nslookup kubernetes.default", "getent hosts kubernetes.default"
FULL_NAME = f"{NSLOOKUP}.svc.cluster.local"

ANSWERS = {
    "both work": ({TRUE: OK, NSLOOKUP: OK}, "passed", "passed"),
    "the tunnel is down": ({TRUE: NO_TUNNEL}, "failed", "skipped"),
    "the tunnel is down, and the error quotes the command": ({TRUE: QUOTED}, "failed", "skipped"),
    "an empty answer": ({TRUE: OK, NSLOOKUP: NO_ANSWER, GETENT: ABSENT, FULL_NAME: NO_ANSWER}, "passed", "failed"),
    "BusyBox with no upstream DNS": ({TRUE: OK, NSLOOKUP: SERVFAIL, GETENT: ADDRESS}, "passed", "passed"),
    "exec hangs": ({TRUE: Ran(None)}, "failed", "skipped"),
    "exec is not allowed": ({TRUE: FORBIDDEN}, "skipped", "skipped"),
    "an image with no programs": ({TRUE: ABSENT, NSLOOKUP: ABSENT, GETENT: ABSENT}, "passed", "skipped"),
    "no nslookup, and getent resolves": ({TRUE: OK, NSLOOKUP: ABSENT, GETENT: ADDRESS}, "passed", "passed"),
    "no nslookup, and getent does not": ({TRUE: OK, NSLOOKUP: ABSENT, GETENT: Ran(2)}, "passed", "failed"),
    "no DNS server": ({TRUE: OK, NSLOOKUP: NO_SERVER}, "passed", "failed"),
    "no such name": ({TRUE: OK, NSLOOKUP: NXDOMAIN, GETENT: Ran(2)}, "passed", "failed"),
    "BusyBox": ({TRUE: OK, NSLOOKUP: NXDOMAIN, GETENT: ABSENT, FULL_NAME: OK}, "passed", "passed"),
}


def probed(objects, run, *arguments):
    snapshot = snapshot_of(NODES, objects)
    return probe(snapshot, change_for(snapshot, [LOCK]), run, *arguments)


@pytest.mark.parametrize(("answers", "entered", "resolved"), ANSWERS.values(), ids=ANSWERS)
def test_what_the_answers_mean(answers, entered, resolved):
    checks = probed(LOGIN, lambda _, *command: answers[" ".join(command)])
    assert [check.status for check in checks] == [entered, resolved]


def compute(name, node):
    return o.pod(f"tenant-slurm/{name}", labels=o.COMPUTE, node_name=node, containers=[o.container("slurmd")])


@pytest.mark.parametrize(
    ("objects", "named", "expected"),
    [
        ([LOGIN, compute("a", "idle"), compute("b", "busy")], None, {("b", "slurmd")}),
        ([LOGIN, compute("a", "idle")], None, {("slurm-login-0", "sshd")}),
        ([compute("a", "idle")], None, set()),
        (o.with_pods(o.daemonset("x/agent"), "cpu", "busy"), Ref("DaemonSet", "x", "agent"), {("agent-1", None)}),
        (o.with_pods(o.daemonset("x/agent"), "cpu", "busy"), Ref("Pod", "x", "agent-0"), {("agent-0", None)}),
        ([LOGIN, o.pod("x/waiting")], Ref("Pod", "x", "waiting"), set()),
    ],
)
def test_which_pod_is_entered(objects, named, expected):
    entered = set()
    checks = probed(objects, lambda target, *_: entered.add((target.pod.name, target.container)) or OK, named)
    assert entered == expected
    assert {check.status for check in checks} == {"passed" if expected else "skipped"}


def test_a_wrong_container_is_wrong_usage():
    with pytest.raises(InputError, match="it has munged and sshd"):
        probed(LOGIN, None, None, "ssh")
