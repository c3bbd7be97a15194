"""The checks made from inside a pod: which pod, what to run there, and what the answers mean."""

import re
from collections.abc import Callable

from tolerate.kube.base import Ref
from tolerate.kube.errors import InputError
from tolerate.kube.messages import without_quoted_part
from tolerate.kube.pods import Pod
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.wording import some
from tolerate.platforms.locks import LOCKS
from tolerate.results.verification import Check, ProbeTarget, Ran, Status
from tolerate.simulate.change import NodeChange

EXEC, DNS = "exec", "dns-lookup"
Run = Callable[..., Ran]

_NAME = "kubernetes.default"
_ADDRESS = re.compile(r"^[0-9a-f.:]+[.:][0-9a-f]+\s", re.MULTILINE)


def skipped_probes(reason: str) -> tuple[Check, ...]:
    return Check(EXEC, "skipped", reason), Check(DNS, "skipped", reason)


def probe(
    snapshot: Snapshot, change: NodeChange, run: Run, named: Ref | None = None, container: str | None = None
) -> tuple[Check, ...]:
    """`run(target, *command)` is the only I/O."""
    pod, usual = (_of_workload(snapshot, change, named), None) if named else _of_a_lock(snapshot)
    if pod is None:
        sought = f"{named} has no running pod" if named else "No SUNK compute pod on a locked node, or login pod, runs"
        return skipped_probes(f"{sought}. Name a pod with --probe-pod, or give --no-probe.")
    containers = [each.name for each in pod.spec.containers + pod.spec.init_containers]
    if container and container not in containers:
        raise InputError(f"{pod.ref} has no container {container!r}; it has {some(containers)}.")
    target = ProbeTarget(pod.ref, container or (usual if usual in containers else None), pod.spec.node_name)
    entered = Check(EXEC, *_enter(target, run))
    if entered.status != "passed":
        return entered, Check(DNS, "skipped", "It needs exec.")
    return entered, Check(DNS, *_look_up(target, run))


def _running(pod: Pod) -> bool:
    return pod.active and pod.status.phase == "Running"


def _of_workload(snapshot: Snapshot, change: NodeChange, ref: Ref) -> Pod | None:
    named = snapshot.get(Pod, ref.name, ref.namespace) if ref.kind == "Pod" else None
    pods = filter(_running, [named] if named else snapshot.workloads[ref].pods)
    return min(pods, key=lambda p: (not p.ready, p.spec.node_name not in change.taints_on, p.name), default=None)


def _of_a_lock(snapshot: Snapshot) -> tuple[Pod | None, str]:
    """A pod that runs jobs on a locked node, or else the one where users log in."""
    for taint, lock in LOCKS.items():
        locked = (node for node in snapshot.nodes if node.ready and taint in node.taints)
        neighbours = (pod for node in locked for pod in snapshot.pods_on.get(node.name, ()))
        if compute := [pod for pod in neighbours if lock.node_label in pod.labels and _running(pod)]:
            return min(compute, key=lambda pod: (not pod.ready, pod.ref)), lock.container
        logins = (snapshot.get(Pod, lock.login.pod, namespace) for namespace in lock.login.namespaces)
        if login := next((pod for pod in logins if pod and _running(pod)), None):
            return login, lock.login.container
    return None, ""


def _enter(target: ProbeTarget, run: Run) -> tuple[Status, str]:
    ran = run(target, "true")
    # Only the node's runtime can say that a program is missing, so exec got all the way there.
    if ran.code == 0 or _missing(ran, "true"):
        return "passed", f"exec works in {target}."
    if re.search(r"\((Forbidden|NotFound|Unauthorized)\)|cannot (create|get) resource", ran.stderr):
        return "skipped", f"exec could not be tried in {target}: {_said(ran)}"
    return "failed", f"exec fails in {target}: {_said(ran)}"


def _look_up(target: ProbeTarget, run: Run) -> tuple[Status, str]:
    resolves: tuple[Status, str] = "passed", f"{_NAME} resolves in {target}."
    nslookup = run(target, "nslookup", _NAME)
    if _found(nslookup):
        return resolves
    if not _missing(nslookup, "nslookup") and not _denied(nslookup):
        return "failed", f"{_NAME} does not resolve in {target}: {_said(nslookup)}"
    # BusyBox's nslookup leaves out the search domains, so the C library gets the last word.
    getent = run(target, "getent", "hosts", _NAME)
    if getent.code == 0 and _ADDRESS.search(getent.stdout):
        return resolves
    no_getent = getent.code == 0 or _missing(getent, "getent")
    if _missing(nslookup, "nslookup"):
        if no_getent:
            return "skipped", f"{target.pod} has neither nslookup nor getent. Name another pod with --probe-pod."
        return "failed", f"{_NAME} does not resolve in {target}: {_said(getent)}"
    if no_getent and _found(run(target, "nslookup", f"{_NAME}.svc.cluster.local")):
        return resolves
    return "failed", f"{_NAME} does not resolve in {target}: {_said(nslookup)}"


def _found(nslookup: Ran) -> bool:
    """It exits with 0 on an empty answer too, and may deny one record type while it finds another."""
    return nslookup.code == 0 and ("Name:" in nslookup.stdout or not _denied(nslookup))


def _denied(nslookup: Ran) -> bool:
    """A server answered, but with no address."""
    return bool(re.search("NXDOMAIN|can't find", nslookup.stdout + nslookup.stderr, re.IGNORECASE))


def _missing(ran: Ran, program: str) -> bool:
    said = ran.stdout + ran.stderr
    # A failure to reach the node quotes the request, in which the program is named too: `?command=true&`.
    named = re.search(rf"(?<![=\w]){program}\W.*(not found|no such file|cannot find the file)", said, re.IGNORECASE)
    return ran.code in (126, 127) or "executable file not found" in said or bool(named)


def _said(ran: Ran) -> str:
    if ran.code is None:
        return "no answer in time"
    lines = (line.strip() for line in without_quoted_part(f"{ran.stdout}\n{ran.stderr}").splitlines())
    telling = [line for line in lines if line and not line.startswith(("Defaulted container", "command terminated"))]
    return telling[-1][:300] if telling else f"exit code {ran.code}"
