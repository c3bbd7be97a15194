"""An image that is not built for the architecture or system of its node, or of a node that it can land on."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from tolerate.checks.registry import About, On, cause, check
from tolerate.cluster.pod_history import PodHistory
from tolerate.cluster.state import ClusterState
from tolerate.kube.base import Ref
from tolerate.kube.nodes import ARCH, OS, Node
from tolerate.kube.pods import Container, Pod, PodSpec
from tolerate.kube.wording import count, some
from tolerate.kube.workloads import Workload
from tolerate.platforms.pools import NODE_POOL, Pool
from tolerate.results.findings import Diagnosis, Finding, Remedy, Steps
from tolerate.results.images import Platforms, normalised
from tolerate.scheduler.admission import new_pod
from tolerate.scheduler.matching import first_match
from tolerate.scheduler.nodeindex import NodeIndex, NodeSet, positions
from tolerate.simulate.simulation import Simulation

# What containerd, Docker and CRI-O say on pulling.
NO_IMAGE = re.compile(
    r"no match for platform in manifest|no matching manifest for [\w/.]{1,40}"
    r"|no image found in (?:manifest list|image index) for architecture"
    r"|image operating system \"?\w{1,20}\"? cannot be used on this platform"
)
# An image for one platform pulls anywhere, and fails only when it starts.
NO_START = re.compile("exec format error", re.I)


@cause("wrong-architecture", about=About.FAILING, rank=10)
def wrong_platform(state: Simulation, history: PodHistory) -> Steps:
    if history.pod.ready:
        return
    said = NO_IMAGE.search(history.complaints) or NO_START.search(history.complaints)
    here = _platform(history.node) if history.node else ""
    images = [container.image for container in history.pod.spec.containers]
    proven = _proven(state, history.workload.pods if history.workload else ())
    working = {p: node for (p, _), node in proven.items() if all((p, normalised(each)) in proven for each in images)}
    on_windows = here.startswith("windows/")
    if here in working and not (said and said.re is NO_IMAGE):
        return
    if not said and not (history.node and working and (on_windows or _dies_at_once(history))):
        return
    good = next((platform for platform in working if platform != here), None)
    evidence = [f"the runtime says: {said[0]}"] if said else []
    evidence += [f"the same image runs on {node.name}, which is {p}" for p, node in working.items()]
    for taint in history.node.taints if history.node else ():
        if match := first_match(history.pod.spec.tolerations, taint):
            evidence.append(f"its toleration {match} lets it past {taint}")
    if history.node and (pool := history.node.labels.get(NODE_POOL)):
        evidence.append(
            f"NodePool {pool} launched that node; a pool may pick any architecture that it does not rule out"
        )
    if said and said.re is NO_START and not working:
        evidence.append("a script that lacks its #! line fails in the same way")
    choice = "=".join(_label_for(good, here)) if good else f"the {OS if on_windows else ARCH} that it was built for"
    yield Diagnosis(
        code="wrong-architecture",
        severity="error",
        certainty="proven" if said and (good or said.re is NO_IMAGE) else "inferred",
        subject=history.subject,
        message=f"Its image {some(images)} {'is not' if said else 'seems not to be'} built for {history.node_name}"
        + (f", which is {here}." if history.node else "'s architecture."),
        evidence=tuple(evidence),
        remedy=Remedy(
            "change-selector", history.owner, f"Select nodes by {choice}, or publish a multi-architecture image."
        ),
    )


def _platform(node: Node) -> str:
    system, architecture = (node.labels.get(key) or node.labels.get(f"beta.{key}") for key in (OS, ARCH))
    return f"{system or 'linux'}/{architecture or node.status.node_info.architecture or 'amd64'}"


def _proven(state: ClusterState, pods: Iterable[Pod]) -> dict[tuple[str, str], Node]:
    """Each platform and image of a pod that is ready, or that ran to its end, with a node that shows it."""
    images: dict[str, set[str]] = defaultdict(set)
    for pod in pods:
        if pod.ready or pod.status.phase == "Succeeded":
            images[pod.spec.node_name].update(container.image for container in _containers(pod.spec))
    nodes = [(_platform(node), node) for node in map(state.node, images) if node]
    seen = {(platform, image): node for platform, node in nodes for image in images[node.name]}
    return {(platform, normalised(image)): node for (platform, image), node in seen.items()}


def _label_for(wanted: str, instead_of: str) -> tuple[str, str]:
    """The node label that tells one platform from another."""
    system, architecture = wanted.split("/")[:2]
    return (OS, system) if instead_of and not instead_of.startswith(f"{system}/") else (ARCH, architecture)


def _dies_at_once(history: PodHistory) -> bool:
    """The message goes to the log, which is not read. These are the exit codes that runtimes give with it."""
    ends = [each.state.terminated or each.last_state.terminated for each in history.pod.status.containers]
    return any(end and end.exit_code in (1, 126, 255) and not end.message for end in ends)


class Unproven(NamedTuple):
    """A workload that can land on `nodes`, with its images that run nowhere on their platform today."""

    ref: Ref
    platform: str
    nodes: NodeSet
    images: tuple[str, ...]


@check("architecture-unproven", "image-lacks-architecture", on=On.ANY_CHANGE, rank=40)
def image_architectures(after: Simulation) -> Iterator[Finding]:
    nodes = after.index.elastic or (after.index.all if after.inspect else 0)
    # A pool that the cluster has already is news only to the pods that move there.
    standby = after.index.elastic & ~after.placement.incoming if after.index.elastic else 0
    found = (each for each in unproven_images(after, nodes) if after.is_reported(each.ref))
    unproven = [each for each in found if each.nodes & ~standby or after.impacts[each.ref].moves_to & standby]
    inspected = after.inspect({image for each in unproven for image in each.images}) if after.inspect else None
    unverified: dict[str, list[Unproven]] = defaultdict(list)
    for each in unproven:
        known = {image: inspected[image].known if inspected else None for image in each.images}
        if lacking := {image: has for image, has in known.items() if has is not None and each.platform not in has}:
            yield _will_fail(after, each, lacking)
        elif unknown := tuple(image for image, has in known.items() if has is None):
            unverified[each.platform].append(each._replace(images=unknown))
    for platform, group in unverified.items():
        images = sorted({image for each in group for image in each.images})
        yield from _unverified(after, platform, group, images, inspected)
        after.note_unseen(f"whether {count(len(images), 'image')} can run on {platform}: {some(images, 2)}")


def unproven_images(after: Simulation, nodes: NodeSet) -> list[Unproven]:
    snapshot = after.before.snapshot
    targets = _by_platform(after.index, nodes)
    today = after.before.index
    in_use = _by_platform(today, today.all if targets else 0)
    if len(in_use) <= 1:
        # On a cluster of one platform, whatever is defined for it runs on that. Manifests are taken to be for amd64.
        targets.pop(next(iter(in_use), "linux/amd64"), None)
    if not targets:
        return []
    proven = _proven(after.before, snapshot.pods)
    found = []
    for ref, workload in snapshot.workloads.items():
        if workload.is_bare or (ref.kind == "Job" and not workload.pods and snapshot.nodes):
            continue
        pod = new_pod(snapshot, workload)
        allowed, images = after.placement.scheduler.allowed(pod), _images_of(workload)
        # An idle workload has no pod to prove anything, but the only platform that is open to it is not new to it.
        open_today = 0 if workload.pods else today.open_to(pod.spec)
        usual = [platform for platform, members in in_use.items() if members & open_today]
        for platform, members in targets.items():
            new = tuple(image for image in images if (platform, normalised(image)) not in proven)
            if new and allowed & members and usual != [platform]:
                found.append(Unproven(ref, platform, allowed & members, new))
    return found


def _by_platform(index: NodeIndex, nodes: NodeSet) -> dict[str, NodeSet]:
    found: dict[str, NodeSet] = defaultdict(int)
    for position in positions(nodes):
        found[_platform(index.nodes[position])] |= 1 << position
    return found


def _will_fail(after: Simulation, each: Unproven, lacking: dict[str, frozenset[str]]) -> Finding:
    usable = sorted(frozenset.intersection(*lacking.values()))
    advice = f"Build its images for {each.platform}."
    if usable:
        # An image for 386 and amd64 belongs on amd64.
        selector = ": ".join(_label_for("linux/amd64" if "linux/amd64" in usable else usable[0], each.platform))
        advice = f"Pin it with nodeSelector {selector} and keep such nodes, or build its images for {each.platform}."
    return Finding(
        code="image-lacks-architecture",
        severity="error",
        subject=str(each.ref),
        message=(
            f"It can land on {some(after.index.places(each.nodes))}, which is {each.platform}, and will fail "
            'there with "no match for platform in manifest" or "exec format error".'
        ),
        evidence=tuple(f"{image} is built only for {some(sorted(has))}" for image, has in lacking.items()),
        remedy=Remedy("pin-architecture", str(each.ref), advice),
    )


def _unverified(
    after: Simulation,
    platform: str,
    group: list[Unproven],
    images: list[str],
    inspected: Mapping[str, Platforms] | None,
) -> Iterator[Finding]:
    index, architecture = after.index, platform.split("/")[1]
    sources: list[tuple[Pool | None, NodeSet]]
    sources = [(pool, index.of_pool(pool.ref)) for pool in after.change.pools] or [(None, index.all)]
    for pool, nodes in sources:
        if not (refs := [each.ref for each in group if each.nodes & nodes]):
            continue
        subject = pool.ref if pool else f"Platform/{platform}"
        either = pool and len({node.labels[ARCH] for node in index.members(nodes)}) > 1
        opening = (
            f"It is not limited to one architecture, so it can launch {architecture}"
            if either
            else f"It brings {architecture}"
        )
        reasons = [f"{image}: {inspected[image].reason}" for image in images[:3]] if inspected else []
        yield Finding(
            code="architecture-unproven",
            severity="warning",
            subject=subject,
            message=f"{opening} nodes. The images of {count(len(refs), 'workload')} are unverified there.",
            evidence=(f"not seen running on {architecture}: {some(refs, 6)}", *reasons),
            remedy=Remedy(
                "pin-architecture",
                subject,
                f"If {architecture} is not meant, limit the pool's {ARCH}. If it is, verify the images.",
                None if inspected else after.change.command("check", "--inspect-images"),
            ),
        )


def _images_of(workload: Workload) -> list[str]:
    """Those of its template, and of the sidecars that admission adds to its pods."""
    own = _containers(workload.template.spec)
    names = {container.name for container in own}
    injected = [each for pod in workload.pods[:1] for each in _containers(pod.spec) if each.name not in names]
    return list(dict.fromkeys(container.image for container in (*own, *injected) if container.image))


def _containers(spec: PodSpec) -> tuple[Container, ...]:
    return spec.init_containers + spec.containers
