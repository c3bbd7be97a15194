"""Workloads that can land on an architecture that their images are not known to support."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tolerate.analysis.forecast import Forecast
from tolerate.model.base import Ref
from tolerate.model.findings import Finding, Remedy
from tolerate.model.images import Platforms, normalised
from tolerate.model.pods import PodSpec
from tolerate.model.pools import ARCH, OS, Pool
from tolerate.model.wording import count, some
from tolerate.rules.admission import new_pod
from tolerate.rules.nodeindex import NodeSet


class Unproven(NamedTuple):
    """A workload that can land on `nodes`, with its images that run nowhere on their platform today."""

    ref: Ref
    platform: str
    nodes: NodeSet
    images: tuple[str, ...]


def unproven_images(forecast: Forecast, nodes: NodeSet) -> list[Unproven]:
    snapshot, index = forecast.snapshot, forecast.index
    platform_of = {node.name: _platform(node.labels) for node in snapshot.nodes}
    # On a cluster of one platform, whatever is defined for it runs on that. Manifests are taken to be for amd64.
    usual = set(platform_of.values()) or {"linux/amd64"}
    targets: dict[str, NodeSet] = defaultdict(int)
    for node in index.members(nodes):
        if {platform := _platform(node.labels)} != usual:
            targets[platform] |= index.named([node.name])
    running = {
        (platform_of.get(pod.spec.node_name), image)
        for pod in (snapshot.pods if targets else ())
        if pod.ready
        for image in _images(pod.spec)
    }
    running = {(platform, normalised(image)) for platform, image in running}
    found = []
    for ref, workload in snapshot.workloads.items() if targets else ():
        if workload.is_bare or (ref.kind == "Job" and not workload.pods and snapshot.nodes):
            continue
        allowed = forecast.scheduler.allowed(new_pod(snapshot, workload))
        images = _images(workload.template.spec)
        for platform, members in targets.items():
            if allowed & members and (new := tuple(i for i in images if (platform, normalised(i)) not in running)):
                found.append(Unproven(ref, platform, allowed & members, new))
    return found


def architecture_findings(
    forecast: Forecast, unproven: list[Unproven], inspected: Mapping[str, Platforms] | None
) -> tuple[list[Finding], list[str]]:
    """The findings, and what is still unseen. `inspected` is None if no registry was asked."""
    findings, unseen = [], []
    unverified: dict[str, list[Unproven]] = defaultdict(list)
    for each in unproven:
        known = {image: (inspected or {})[image].known if inspected else None for image in each.images}
        lacking = {image: has for image, has in known.items() if has is not None and each.platform not in has}
        if lacking:
            findings.append(_will_fail(forecast, each, lacking))
        elif unknown := tuple(image for image, has in known.items() if has is None):
            unverified[each.platform].append(each._replace(images=unknown))
    for platform, group in unverified.items():
        images = sorted({image for each in group for image in each.images})
        findings += _unverified(forecast, platform, group, images, inspected)
        unseen.append(f"whether {count(len(images), 'image')} can run on {platform}: {some(images, 2)}")
    return findings, unseen


def _will_fail(forecast: Forecast, each: Unproven, lacking: dict[str, frozenset[str]]) -> Finding:
    usable = sorted(frozenset.intersection(*lacking.values()))
    pin = (
        f"Pin it with nodeSelector {ARCH}: {usable[0].split('/')[1]} and keep such nodes, or build"
        if usable
        else "Build"
    )
    return Finding(
        code="image-lacks-architecture",
        severity="error",
        subject=str(each.ref),
        message=(
            f"It can land on {some(forecast.index.places(each.nodes))}, which is {each.platform}, and will fail "
            'there with "no match for platform in manifest" or "exec format error".'
        ),
        evidence=tuple(f"{image} is built only for {some(sorted(has))}" for image, has in lacking.items()),
        remedy=Remedy("pin-architecture", str(each.ref), f"{pin} its images for {each.platform}."),
    )


def _unverified(
    forecast: Forecast,
    platform: str,
    group: list[Unproven],
    images: list[str],
    inspected: Mapping[str, Platforms] | None,
) -> Iterator[Finding]:
    index, architecture = forecast.index, platform.split("/")[1]
    sources: list[tuple[Pool | None, NodeSet]]
    sources = [(pool, index.of_pool(pool)) for pool in forecast.scenario.pools] or [(None, index.all)]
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
                None if inspected else forecast.scenario.command("check", "--inspect-images"),
            ),
        )


def _platform(labels: Mapping[str, str]) -> str:
    return f"{labels.get(OS, 'linux')}/{labels.get(ARCH) or labels.get('beta.kubernetes.io/arch', 'amd64')}"


def _images(spec: PodSpec) -> list[str]:
    return list(dict.fromkeys(each.image for each in (*spec.init_containers, *spec.containers) if each.image))
