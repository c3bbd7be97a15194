"""`--export FORMAT --dir DIR`: a change's plan as files for the workloads' owners."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import click
from msgspec.structs import asdict

from tolerate.cli.eks import EksAccess
from tolerate.cli.options import group
from tolerate.cli.output import Output
from tolerate.cli.source import Source
from tolerate.kube.errors import InputError
from tolerate.kube.taints import Taint
from tolerate.platforms.eks import addon_of
from tolerate.report.exports import render_export
from tolerate.results.exports import ExportedFile, ExportReport
from tolerate.results.plans import Plan

if TYPE_CHECKING:
    from tolerate.export.entries import Context

_FORMATS = ("kustomize", "helm", "eks-addon", "server-side", "pulumi", "terraform", "policy", "auto")


@dataclass(frozen=True)
class Exporting:
    export: str | None
    folder: str | None

    def __post_init__(self) -> None:
        if self.export and not self.folder:
            raise InputError("--export needs a folder to write to: add --dir DIR.")
        if self.folder and not self.export:
            raise InputError(f"--dir is for --export: add --export with one of {', '.join(_FORMATS)}.")

    @property
    def wanted(self) -> bool:
        return self.export is not None

    def finish(
        self, plan: Plan, taints: Sequence[Taint], source: Source, output: Output, eks: EksAccess, across: str = ""
    ) -> NoReturn:
        """With no taints, the plan is that of `spread`."""
        from tolerate.export import folder
        from tolerate.export.plan import Export

        assert self.export and self.folder
        plan = replace(plan, source=source.name)
        context = self._context(plan, taints, source, eks, across)
        export = Export(plan, taints, self.export, context)
        formats = list(export.files())
        files = [file for _, file in formats]
        states = folder.states(Path(self.folder), files)
        outcome = export.outcome()
        outcome = replace(outcome, findings=(*outcome.findings, *folder.losses(Path(self.folder), files)))
        written = bool(files) and not click.get_current_context().params.get("dry_run")
        if written:
            folder.write(Path(self.folder), files)
        listed = tuple(
            ExportedFile(
                context.path(file.name),
                form,
                states[file.name],
                tuple(str(entry.workload.ref) for entry in file.entries),
                file.how,
                file.command and source.aimed(file.command),
            )
            for form, file in formats
        )
        report = ExportReport(**asdict(outcome.report()), files=listed, written=written)
        output.finish(report, render_export, source)

    def _context(self, plan: Plan, taints: Sequence[Taint], source: Source, eks: EksAccess, across: str) -> Context:
        from tolerate.export.entries import Context
        from tolerate.sources.policies import read_policies

        assert self.folder
        context = Context(plan.snapshot, self.folder, across)
        if self.export == "policy" and not source.files:
            context = replace(context, policies=read_policies(source.api, taints))
        if self.export in ("eks-addon", "terraform", "auto"):
            context = _with_eks(context, plan, source, eks)
        return context


def _with_eks(context: Context, plan: Plan, source: Source, eks: EksAccess) -> Context:
    from tolerate.export.entries import Installed

    target = eks.target(source)
    flags = {"--cluster-name": target.cluster or "CLUSTER", "--region": target.region, "--profile": target.profile}
    context = replace(context, eks_flags=[word for flag, value in flags.items() if value for word in (flag, value)])
    if not eks.wanted:
        return context
    client = eks.client(source)
    needed = {part.addon for step in plan.steps if step.workload and (part := addon_of(step.workload))}
    addons = [client.addon(name) for name in client.addon_names() if name in needed]
    return replace(context, addons={addon.name: Installed(addon, client.schema(addon)) for addon in addons})


export_options = group(
    "exporting",
    Exporting,
    export=click.option(
        "--export",
        type=click.Choice(_FORMATS),
        metavar="FORMAT",
        help=f"Write the change as files for the workloads' owners, and change nothing: {', '.join(_FORMATS)}.",
    ),
    folder=click.option("--dir", "folder", type=click.Path(file_okay=False), metavar="DIR", help="Where to write."),
)
