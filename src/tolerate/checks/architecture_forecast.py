"""Workloads that can land on an architecture that their images are not known to support."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tolerate.checks.registry import On, check
from tolerate.kube.base import Ref
from tolerate.kube.labels import ARCH, OS
from tolerate.kube.pods import Container, PodSpec
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.wording import count, some
from tolerate.kube.workloads import Workload
from tolerate.platforms.pools import Pool
from tolerate.results.findings import Finding, Remedy
from tolerate.results.images import Platforms, normalised
from tolerate.scheduler.admission import new_pod
from tolerate.scheduler.nodeindex import NodeIndex, NodeSet, positions
from tolerate.simulate.simulation import Simulation


class Unproven(NamedTuple):
    """A workload that can land on `nodes`, with its images that run nowhere on their platform today."""

    ref: Ref
    platform: str
    nodes: NodeSet
    images: tuple[str, ...]


@check("architecture-unproven", "image-lacks-architecture", on=On.ANY_CHANGE, rank=40)
def image_architectures(after: Simulation) -> list[Finding]:
    nodes = after.index.elastic or (after.index.all if after.inspect else 0)
    unproven = [each for each in unproven_images(after, nodes) if after.is_reported(each.ref)]
    inspected = after.inspect({image for each in unproven for image in each.images}) if after.inspect else None
    findings, unverified = architecture_findings(after, unproven, inspected)
    for text in unverified:
        after.note_unseen(text)
    return findings


def unproven_images(after: Simulation, nodes: NodeSet) -> list[Unproven]:
    snapshot = after.before.snapshot
    targets = _by_platform(after.index, nodes)
    today = NodeIndex(snapshot.nodes if targets else ())
    in_use = _by_platform(today, today.all)
    if len(in_use) <= 1:
        # On a cluster of one platform, whatever is defined for it runs on that. Manifests are taken to be for amd64.
        targets.pop(next(iter(in_use), "linux/amd64"), None)
    if not targets:
        return []
    proven = _proven(snapshot)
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
        found[_platform(index.nodes[position].labels)] |= 1 << position
    return found


def _proven(snapshot: Snapshot) -> set[tuple[str | None, str]]:
    """Each platform and image of a pod that is ready, or that ran to its end."""
    platform_of = {node.name: _platform(node.labels) for node in snapshot.nodes}
    seen = {
        (platform_of.get(pod.spec.node_name), container.image)
        for pod in snapshot.pods
        if pod.ready or pod.status.phase == "Succeeded"
        for container in _containers(pod.spec)
        if container.image
    }
    return {(platform, normalised(image)) for platform, image in seen}


def architecture_findings(
    after: Simulation, unproven: list[Unproven], inspected: Mapping[str, Platforms] | None
) -> tuple[list[Finding], list[str]]:
    """The findings, and what is still unseen. `inspected` is None if no registry was asked."""
    findings, unseen = [], []
    unverified: dict[str, list[Unproven]] = defaultdict(list)
    for each in unproven:
        known = {image: inspected[image].known if inspected else None for image in each.images}
        lacking = {image: has for image, has in known.items() if has is not None and each.platform not in has}
        if lacking:
            findings.append(_will_fail(after, each, lacking))
        elif unknown := tuple(image for image, has in known.items() if has is None):
            unverified[each.platform].append(each._replace(images=unknown))
    for platform, group in unverified.items():
        images = sorted({image for each in group for image in each.images})
        findings += _unverified(after, platform, group, images, inspected)
        unseen.append(f"whether {count(len(images), 'image')} can run on {platform}: {some(images, 2)}")
    return findings, unseen


def _will_fail(after: Simulation, each: Unproven, lacking: dict[str, frozenset[str]]) -> Finding:
    usable = sorted(frozenset.intersection(*lacking.values()))
    cure = f"Build its images for {each.platform}."
    if usable:
        # An image for 386 and amd64 belongs on amd64.
        system, architecture = ("linux/amd64" if "linux/amd64" in usable else usable[0]).split("/")[:2]
        selector = f"{ARCH}: {architecture}" if each.platform.startswith(f"{system}/") else f"{OS}: {system}"
        cure = f"Pin it with nodeSelector {selector} and keep such nodes, or build its images for {each.platform}."
    return Finding(
        code="image-lacks-architecture",
        severity="error",
        subject=str(each.ref),
        message=(
            f"It can land on {some(after.index.places(each.nodes))}, which is {each.platform}, and will fail "
            'there with "no match for platform in manifest" or "exec format error".'
        ),
        evidence=tuple(f"{image} is built only for {some(sorted(has))}" for image, has in lacking.items()),
        remedy=Remedy("pin-architecture", str(each.ref), cure),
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


def _platform(labels: Mapping[str, str]) -> str:
    return f"{labels.get(OS, 'linux')}/{labels.get(ARCH) or labels.get('beta.kubernetes.io/arch', 'amd64')}"


def _images_of(workload: Workload) -> list[str]:
    """Those of its template, and of the sidecars that admission adds to its pods."""
    own = _containers(workload.template.spec)
    names = {container.name for container in own}
    injected = [each for pod in workload.pods[:1] for each in _containers(pod.spec) if each.name not in names]
    return list(dict.fromkeys(container.image for container in (*own, *injected) if container.image))


def _containers(spec: PodSpec) -> tuple[Container, ...]:
    return spec.init_containers + spec.containers
