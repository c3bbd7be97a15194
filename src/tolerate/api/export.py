"""`--export FORMAT --dir DIR`: a plan as files for the workloads' owners."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from msgspec.structs import asdict

from tolerate.api.changes import PlannedChange
from tolerate.api.source import Source
from tolerate.export import folder
from tolerate.export.entries import Context, Installed
from tolerate.export.plan import Export
from tolerate.kube.taints import Taint
from tolerate.platforms.eks import addon_of
from tolerate.results.commands import for_cluster
from tolerate.results.plans import ExportedFile, ExportReport, Plan
from tolerate.sources.policies import read_policies


def export(
    change: PlannedChange, form: str, path: str, *, taints: Sequence[Taint] = (), across: str = "", write: bool = True
) -> ExportReport:
    """The plan is that of `fix` for `taints`, or that of `spread` for the label `across`."""
    plan, source = change.plan, change.source
    policies = read_policies(source.api, taints) if form == "policy" and not source.files else ()
    context = Context(plan.snapshot, path, across, policies=policies)
    if form in ("eks-addon", "terraform", "auto"):
        context = _with_eks(context, plan, source)
    exported = Export(plan, taints, form, context)
    formats = list(exported.files())
    files = [file for _, file in formats]
    states, outcome = folder.states(Path(path), files), exported.outcome()
    outcome = replace(outcome, findings=(*outcome.findings, *folder.losses(Path(path), files)))
    if written := write and bool(files):
        folder.write(Path(path), files)
    listed = tuple(
        ExportedFile(
            context.path(file.name),
            name,
            states[file.name],
            tuple(str(entry.workload.ref) for entry in file.entries),
            file.how,
            file.command and for_cluster(file.command, [] if source.files else source.connection.flags),
        )
        for name, file in formats
    )
    return source.named_in(ExportReport(**asdict(outcome.report()), files=listed, written=written))


def _with_eks(context: Context, plan: Plan, source: Source) -> Context:
    target = source.eks_target
    flags = {"--cluster-name": target.cluster or "CLUSTER", "--region": target.region, "--profile": target.profile}
    context = replace(context, eks_flags=[word for flag, value in flags.items() if value for word in (flag, value)])
    if not source.with_eks:
        return context
    needed = {part.addon for step in plan.steps if step.workload and (part := addon_of(step.workload))}
    addons = [source.eks.addon(name) for name in source.eks.addon_names() if name in needed]
    return replace(context, addons={addon.name: Installed(addon, source.eks.schema(addon)) for addon in addons})
