"""From a plan to the files that express it, and to what becomes of each workload in it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from tolerate.checks.colocated_replicas import spread_command
from tolerate.cluster.owners import lasts, owner_of
from tolerate.cluster.state import ClusterState
from tolerate.cluster.taints import lacking, tolerating
from tolerate.export import eks_addon, helm, kustomize, policy, pulumi, server_side, terraform
from tolerate.export.charts import where_to_set
from tolerate.export.entries import Context, Entry, File, Format
from tolerate.kube.base import Ref
from tolerate.kube.taints import Taint
from tolerate.kube.wording import some
from tolerate.plan.policy import keeps
from tolerate.platforms.eks import addon_of
from tolerate.platforms.locks import argument
from tolerate.results.commands import command, option
from tolerate.results.findings import Finding, Remedy
from tolerate.results.plans import Plan, Step
from tolerate.results.record import PodField, RecordError
from tolerate.scheduler.rollouts import restarted_by_a_change
from tolerate.simulate.rollout import Restarts

FORMATS: dict[str, Format] = {
    "eks-addon": eks_addon,
    "helm": helm,
    "kustomize": kustomize,
    "server-side": server_side,
    "pulumi": pulumi,
    "terraform": terraform,
    "policy": policy,
}
# The formats that become part of each owner's source, best first.
_OWNERS_FORMATS: dict[str, tuple[str, ...]] = {
    "eks": ("eks-addon", "terraform"),
    "helm": ("helm", "kustomize", "terraform"),
    "flux-helm": ("helm", "kustomize"),
    "argo-cd": ("helm", "kustomize"),
    "flux": ("kustomize",),
    "kubectl": ("kustomize",),
    "pulumi": ("pulumi",),
}


def entries_of(plan: Plan, taints: Sequence[Taint]) -> list[Entry]:
    """What is planned, and what is already so and must stay. With no taints, the plan is that of `spread`."""
    kept = {taint: set(keeps(plan, taint)) for taint in taints}
    found = []
    for step in plan.steps:
        workload = step.workload
        if workload is None or (controller := workload.controller) is None:
            continue
        spec = controller.template.spec
        if not taints:
            affinity = step.edit.after if step.edit else spec.affinity
            if affinity and step.change.result != "failed":
                found.append(Entry(workload, controller, "affinity", affinity))
            continue
        # What stops a patch today, such as a damaged record, is no reason to leave the source wrong.
        added = step.protect if step.edit or step.refusal else ()
        if wanted := tuple(taint for taint in taints if workload in kept[taint] or taint in added):
            found.append(Entry(workload, controller, "tolerations", tolerating(spec.tolerations, wanted), wanted))
    return found


class Export:
    def __init__(self, plan: Plan, taints: Sequence[Taint], form: str, context: Context) -> None:
        self._plan, self._form, self._context = plan, form, context
        self._field: PodField = "tolerations" if taints else "affinity"
        self._entries = {entry.workload.ref: entry for entry in entries_of(plan, taints)}
        self._formats: Mapping[Ref, str] = {
            ref: chosen for ref, entry in self._entries.items() if (chosen := self._format_for(entry))
        }

    def files(self) -> Iterator[tuple[str, File]]:
        """Each with its format."""
        by_format = defaultdict(list)
        for ref, form in self._formats.items():
            by_format[form].append(self._entries[ref])
        for form, entries in by_format.items():
            yield from ((form, file) for file in FORMATS[form].files(entries, self._context))

    def outcome(self) -> Plan:
        """The plan as it stands after the export: `planned` is what the files cover."""
        steps = tuple(map(self._outcome_of, self._plan.steps))
        return replace(self._plan, steps=steps, findings=(*self._plan.findings, *self._hazards()))

    def _format_for(self, entry: Entry) -> str | None:
        wanted = self._owners_formats(entry) if self._form == "auto" else (self._form,)
        return next((form for form in wanted if self._obstacle(form, entry) is None), None)

    def _owners_formats(self, entry: Entry) -> tuple[str, ...]:
        tool = entry.owner.tool
        if self._context.addons and eks_addon.obstacle(entry, self._context) is None:
            tool = "eks"
        if formats := _OWNERS_FORMATS.get(tool):
            # Unless EKS has the add-on, what looks like one is a manifest that somebody applied.
            return (*formats, "server-side") if tool == "eks" and self._is_self_managed(entry) else formats
        if not entry.controller.metadata.uid:
            return ("kustomize",)
        return ("server-side",) if tool == "unknown" else ()

    def _is_self_managed(self, entry: Entry) -> bool:
        part, addons = addon_of(entry.workload), self._context.addons
        return part is not None and addons is not None and part.addon not in addons

    def _obstacle(self, form: str, entry: Entry) -> str | None:
        if entry.owner.tool == "operator" and form != "policy":
            return "its operator would put it back"
        return FORMATS[form].obstacle(entry, self._context)

    def _outcome_of(self, step: Step) -> Step:
        if (workload := step.workload) is None:
            return step
        entry = self._entries.get(workload.ref)
        if entry and (form := self._formats.get(workload.ref)):
            return self._covered(step, entry, form)
        if entry is None and not step.planned:
            return step
        if (owner := owner_of(workload)).tool == "operator" and workload.ref.kind != "Job":
            reason = f"an operator makes it: {where_to_set(owner.name, workload.ref, self._field)}"
            added = lacking(workload.template.spec.tolerations, entry.taints if entry else step.protect)
            reason += f", with {some(added, 9)} before the entries that its pods have now" if added else ""
        elif entry:
            reason = self._why_not(entry)
        else:
            reason = "it has no template that a file could change; tolerate fix patches its pods"
        return step.saying(result="skipped", reason=reason, restarts=0, method=None)

    def _covered(self, step: Step, entry: Entry, form: str) -> Step:
        changed = self._changes(entry, form)
        restarts = len(restarted_by_a_change(entry.workload)) if changed and form != "policy" else 0
        lasting = self._lasts(entry, form)
        return step.saying(
            result="planned",
            reason=f"exported as {form}" + ("" if changed else "; it has this already, and the export keeps it so"),
            restarts=restarts,
            method="rollout" if restarts else "direct",
            lasts=lasting,
            to_last=None if lasting else entry.owner.to_keep(entry.field),
        )

    def _changes(self, entry: Entry, form: str) -> bool:
        """Whether the template will differ. Helm renders an emptied podAffinity as `{}`, and that alone rolls it."""
        by_helm = form == "helm" or (form == "terraform" and not terraform.is_addon(entry, self._context))
        emptied = by_helm and entry.field == "affinity" and "podAffinity" in helm.affinity_value(entry)
        return bool(entry.after != entry.before or (emptied and entry.before.pod_affinity is None))

    def _lasts(self, entry: Entry, form: str) -> bool | None:
        if form == "policy" or (form != "server-side" and form in self._owners_formats(entry)):
            return True
        if entry.owner.tool == "unknown":
            return None
        try:
            return lasts(entry.workload, entry.owner, entry.field)
        except RecordError:
            return None

    def _why_not(self, entry: Entry) -> str:
        tried = self._owners_formats(entry)[:1] if self._form == "auto" else (self._form,)
        problem = self._obstacle(tried[0], entry) if tried else f"no format writes to its owner, {entry.owner}"
        ranked = dict.fromkeys([*self._owners_formats(entry), "policy", "server-side", "kustomize"])
        able = next(form for form in ranked if self._obstacle(form, entry) is None)
        return f"{problem}; --export {able} can express it"

    def _hazards(self) -> Iterator[Finding]:
        """An owner knows no change in place: it rolls the pods, even where `fix` would not."""
        snapshot = self._plan.snapshot
        restarts = Restarts(ClusterState(snapshot))
        for ref, form in self._formats.items():
            entry = self._entries[ref]
            if form == "policy" or not self._changes(entry, form):
                continue
            changed = entry.controller.template.having(**{entry.field: entry.after})
            if hazard := restarts.hazard(entry.workload, changed):
                yield Finding(
                    code="export-rolls-unsafely",
                    severity="warning",
                    subject=str(ref),
                    message=f"Applying the export rolls its pods, and that rollout would {hazard.text}.",
                    remedy=Remedy(
                        "change-in-place",
                        str(ref),
                        "Make the change in place first. The export then restarts nothing.",
                        self._live_command(entry),
                    ),
                )

    def _live_command(self, entry: Entry) -> str:
        """The command that makes the same change on the cluster."""
        ref = entry.workload.ref
        if not entry.taints:
            return spread_command(ref, self._context.across)
        return command("tolerate", "fix", *(argument(taint) for taint in entry.taints), *option("--only", ref))
