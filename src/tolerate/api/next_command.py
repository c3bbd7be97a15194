"""The one command that gets furthest."""

from collections.abc import Iterable

from tolerate.plan.fix import would_change
from tolerate.platforms.locks import LOCKS
from tolerate.report.causes import Cause, by_cause
from tolerate.results.commands import option
from tolerate.results.findings import Finding
from tolerate.simulate.request import change_for
from tolerate.simulate.simulation import Simulation, simulate

# Past this many workloads a command is too long to read.
_MOST_NAMED = 20


def next_command(after: Simulation, findings: Iterable[Finding], namespace: str | None) -> str | None:
    """For the first cause that a command can help with. While there is an error, a warning is not what to do next."""
    causes = by_cause(finding for finding in findings if finding.severity != "info")
    for cause in [each for each in causes if any(f.severity == "error" for f in each.findings)] or causes:
        if found := _fix(after, cause, namespace) if cause.taints else cause.findings[0].remedy.command:
            return found
    return None


def _fix(after: Simulation, cause: Cause, namespace: str | None) -> str | None:
    """Plain `fix` if that repairs any of the cause's workloads, and otherwise one that names them."""
    remedies = [finding.remedy for finding in cause.findings if finding.remedy.action == "tolerate"]
    if not (targets := dict.fromkeys(remedy.target for remedy in remedies)):
        return None
    taints, before = cause.taints, after.before
    if set(taints) != set(after.change.taints):
        # Of a taint that is only on a pool, plain `fix` would take all nodes to be reached.
        if not all(taint in before.index.taints or taint in LOCKS for taint in taints):
            return remedies[0].command
        after = simulate(before, change_for(before.snapshot, taints))
    if any(would_change(after, impact) for ref, impact in after.impacts.items() if str(ref) in targets):
        return after.change.command("fix", *(("-n", namespace) if namespace else ()))
    named = (word for ref in list(targets)[:_MOST_NAMED] for word in option("--only", ref))
    return after.change.command("fix", *named)
