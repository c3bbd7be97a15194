"""Who defines a workload, and whether a patch to it outlives that owner's next upgrade."""

from typing import NamedTuple

import msgspec

from tolerate.kube.base import FIELD_MANAGER
from tolerate.kube.controllers import Controller
from tolerate.kube.taints import Tolerations
from tolerate.kube.workloads import Workload
from tolerate.platforms.catalogue import PlatformOwner, platform_owner
from tolerate.results.record import EMPTY, Added, PodField, Record, RecordError, is_spent, read_record

# For each: its name in reports, and what makes a change last.
_TOOLS: dict[str, tuple[str, str]] = {
    "operator": ("operator", "set it in {name}; --export auto names the field"),
    "argo-cd": ("Argo CD", "commit it to the application's source with --export kustomize or --export helm"),
    "flux-helm": ("Flux HelmRelease", "put it in the HelmRelease's values with --export helm"),
    "flux": ("Flux Kustomization", "commit it to the Kustomization's source with --export kustomize"),
    "helm": ("Helm release", "put it in the release's values with --export helm"),
    "pulumi": ("Pulumi", "put it in the Pulumi program with --export pulumi"),
    "terraform": ("Terraform", "put it in the resource's pod spec, or keep it with --export policy"),
    "kubectl": ("kubectl apply", "put it in the manifest, or over it with --export kustomize"),
    "unknown": ("unknown", "put it where the workload is defined, as with --export kustomize"),
}
# Where the above names the admission policy, which keeps only tolerations.
_FOR_AFFINITY = {"terraform": "put it in the resource's pod spec"}
# These write the list from a source, without server-side apply. Any other update is taken for an edit by hand.
_DECLARING_MANAGERS = ("helm", "helm-controller", "argocd-controller", "Terraform", "HashiCorp")


class Owner(NamedTuple):
    tool: str
    name: str = ""
    platform: PlatformOwner | None = None

    def __str__(self) -> str:
        return self.platform.title if self.platform else f"{_TOOLS[self.tool][0]} {self.name}".strip()

    @property
    def resets_template(self) -> bool:
        """It puts the whole template back, and not only the fields that its source sets."""
        return self.tool == "operator" or self.platform is not None

    @property
    def to_last(self) -> str:
        return self.platform.to_last if self.platform else _TOOLS[self.tool][1].format(name=self.name)

    def to_keep(self, field: PodField) -> str:
        if field != "affinity":
            return self.to_last
        return self.platform.to_last_affinity if self.platform else _FOR_AFFINITY.get(self.tool, self.to_last)


def owner_of(workload: Workload) -> Owner:
    """Marks stack, so the outermost tool is tested first."""
    ref, metadata, controller = workload.ref, workload.metadata, workload.controller
    labels, annotations = metadata.labels, metadata.known_annotations
    managers = [entry.manager for entry in controller.metadata.managed_fields] if controller else []
    if controller is None and not workload.is_bare:
        return Owner("operator", f"{ref.kind}/{ref.name}")
    if above := metadata.controller or next(iter(metadata.owner_references), None):
        return Owner("operator", f"{above.kind}/{above.name}")
    if platform := platform_owner(workload):
        return Owner(platform.tool, platform=platform)
    application, _, tracked = annotations.argo_tracking.partition(":")
    marks: list[tuple[str, object]] = [
        ("argo-cd", tracked.endswith(f"/{ref.kind}:{ref.namespace}/{ref.name}") and application),
        ("argo-cd", "argocd-controller" in managers),
        ("flux-helm", labels.get("helm.toolkit.fluxcd.io/name")),
        ("flux", labels.get("kustomize.toolkit.fluxcd.io/name")),
        ("helm", annotations.helm_release or "helm" in managers),
        ("pulumi", any(manager.startswith("pulumi-kubernetes") for manager in managers)),
        ("pulumi", labels.get("app.kubernetes.io/managed-by") == "pulumi"),
        ("terraform", not {"Terraform", "HashiCorp"}.isdisjoint(managers)),
        (
            "kubectl",
            bool(annotations.last_applied) or not {"kubectl", "kubectl-client-side-apply"}.isdisjoint(managers),
        ),
        # Only hints: a dump without managed fields, or a chart's rendered output.
        ("helm", labels.get("app.kubernetes.io/managed-by") == "Helm" and not managers),
    ]
    found = (Owner(tool, mark if isinstance(mark, str) else "") for tool, mark in marks if mark)
    return next(found, Owner("unknown"))


def lasts(workload: Workload, owner: Owner, field: PodField) -> bool | None:
    """An upgrade replaces the field only if the owner's source sets it."""
    controller = workload.controller
    if owner.resets_template or controller is None or _source_sets(controller, field):
        return False
    return None if owner.tool == "unknown" else True


def has_adopted(workload: Workload, added: Added, *, has_policy: bool) -> bool:
    """Whether the workload's own source now lists a toleration that `fix` added.

    Our writes leave the list with no manager, so one that has it now wrote the list as it stands. Unless the admission
    policy stepped in, which puts a stripped toleration back inside the owner's write, at the place where it was.
    """
    controller, record = workload.controller, read_record(workload.metadata)
    assert controller
    listed = controller.template.spec.tolerations
    if listed.count(added.toleration) <= added.had or record.configured:
        return False
    if _last_applied(controller).count(added.toleration) > added.had:
        return True
    if has_policy and added.toleration in listed[: len(record.added)]:
        return False
    resets = owner_of(workload).resets_template
    return any(
        entry.operation == "Apply" or entry.manager in _DECLARING_MANAGERS or resets
        for entry in controller.metadata.managed_fields
        if entry.manager != FIELD_MANAGER and entry.fields_v1.holds("tolerations")
    )


def _last_applied(controller: Controller) -> Tolerations:
    try:
        return msgspec.json.decode(
            controller.metadata.known_annotations.last_applied, type=Controller
        ).template.spec.tolerations
    except (msgspec.DecodeError, RecursionError):
        return ()


def holds_ownership(controller: Controller) -> bool:
    """A write of ours has not been released, and would make the owner's next apply conflict."""
    return any(entry.manager == FIELD_MANAGER for entry in controller.metadata.managed_fields)


def _source_sets(controller: Controller, field: PodField) -> bool:
    metadata, spec = controller.metadata, controller.template.spec
    record = read_record(metadata)
    if field == "affinity":
        # Affinity is merged branch by branch, so node affinity in the source leaves pod anti-affinity be.
        own = record.spread.before if record.spread and record.spread.after == spec.affinity else spec.affinity
        return bool(own and (own.pod_affinity or own.pod_anti_affinity))
    return (
        bool(set(spec.tolerations) - {added.toleration for added in record.added})
        or f'"{field}":' in metadata.known_annotations.last_applied
        or any(e.manager != FIELD_MANAGER and e.fields_v1.holds(field) for e in metadata.managed_fields)
    )


def is_half_changed(workload: Workload) -> bool:
    """A change in place has edited its template, and has not yet marked its pods as up to date."""
    record = record_of(workload)
    return bool(record.frozen or record.replaced)


def is_unfinished(workload: Workload) -> bool:
    if workload.controller is None:
        return False
    return is_spent(workload.metadata) or is_half_changed(workload) or holds_ownership(workload.controller)


def record_of(workload: Workload) -> Record:
    try:
        return read_record(workload.metadata) if workload.controller else EMPTY
    except RecordError:
        return EMPTY
