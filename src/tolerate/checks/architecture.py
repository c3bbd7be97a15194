"""An image that was not built for its node's architecture or system."""

import re

from tolerate.checks.registry import About, cause
from tolerate.cluster.pod_history import PodHistory
from tolerate.kube.labels import ARCH, OS
from tolerate.kube.nodes import Node
from tolerate.kube.wording import some
from tolerate.platforms.karpenter import NODE_POOL
from tolerate.results.diagnoses import Diagnosis, Steps
from tolerate.results.findings import Remedy
from tolerate.scheduler.matching import first_match
from tolerate.simulate.simulation import Simulation

# What containerd, Docker and CRI-O say on pulling.
NO_IMAGE = re.compile(
    r"no match for platform in manifest|no matching manifest for [\w/.]{1,40}"
    r"|no image found in (?:manifest list|image index) for architecture"
    r"|image operating system \"?\w{1,20}\"? cannot be used on this platform"
)
# An image for one platform pulls anywhere, and fails only when it starts.
NO_START = re.compile("exec format error", re.I)
_LABELS = (OS, ARCH)


@cause("wrong-architecture", about=About.FAILING, rank=10)
def wrong_platform(state: Simulation, history: PodHistory) -> Steps:
    if history.pod.ready:
        return
    said = NO_IMAGE.search(history.complaints) or NO_START.search(history.complaints)
    here = _platform(history.node) if history.node else ("", "")
    siblings = history.workload.pods if history.workload else ()
    images = [container.image for container in history.pod.spec.containers]
    same = [pod for pod in siblings if [container.image for container in pod.spec.containers] == images]
    working = {_platform(node): node for pod in same if pod.ready and (node := state.node(pod.spec.node_name))}
    if here in working and not (said and said.re is NO_IMAGE):
        return
    if not said and not (history.node and working and (here[0] == "windows" or _dies_at_once(history))):
        return
    good = next((platform for platform in working if platform != here), None)
    differing = [f"{key}={value}" for key, value, own in zip(_LABELS, good or (), here, strict=False) if value != own]
    evidence = [f"the runtime says: {said[0]}"] if said else []
    evidence += [f"the same image runs on {node.name}, which is {'/'.join(p)}" for p, node in working.items()]
    for taint in history.node.taints if history.node else ():
        if match := first_match(history.pod.spec.tolerations, taint):
            evidence.append(f"its toleration {match} lets it past {taint}")
    if history.node and (pool := history.node.labels.get(NODE_POOL)):
        evidence.append(
            f"NodePool {pool} launched that node; a pool may pick any architecture that it does not rule out"
        )
    if said and said.re is NO_START and not working:
        evidence.append("a script that lacks its #! line fails in the same way")
    choice = some(differing) or f"the {_LABELS[here[0] != 'windows']} that it was built for"
    yield Diagnosis(
        code="wrong-architecture",
        severity="error",
        certainty="proven" if said and (good or said.re is NO_IMAGE) else "inferred",
        subject=history.subject,
        message=f"Its image {some(images)} {'is not' if said else 'seems not to be'} built for {history.node_name}"
        + (f", which is {'/'.join(here)}." if history.node else "'s architecture."),
        evidence=tuple(evidence),
        remedy=Remedy(
            "change-selector", history.owner, f"Select nodes by {choice}, or publish a multi-architecture image."
        ),
    )


def _platform(node: Node) -> tuple[str, str]:
    system, architecture = (node.labels.get(key) or node.labels.get(f"beta.{key}") for key in _LABELS)
    return system or "linux", architecture or node.status.node_info.architecture or "unknown"


def _dies_at_once(history: PodHistory) -> bool:
    """The message goes to the log, which is not read. These are the exit codes that runtimes give with it."""
    ends = [each.state.terminated or each.last_state.terminated for each in history.pod.status.containers]
    return any(end and end.exit_code in (1, 126, 255) and not end.message for end in ends)
