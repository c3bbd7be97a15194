"""What the input leaves out, or the model does not know, that could change the answer."""

from collections.abc import Iterable

from tolerate.checks.registry import check
from tolerate.kube.nodes import Node
from tolerate.kube.pods import Pod
from tolerate.results.findings import Finding
from tolerate.simulate.simulation import Simulation


@check(rank=0)
def unread_and_unmodelled(after: Simulation) -> Iterable[Finding]:
    snapshot = after.before.snapshot
    impacts = [impact for ref, impact in after.impacts.items() if after.is_reported(ref)]
    # Plain manifests have neither nodes nor pods, and need neither.
    if any(pod.spec.node_name for pod in snapshot.pods):
        after.needs(Node)
    if snapshot.nodes and (after.change.is_empty or not all(impact.judged for impact in impacts)):
        after.needs(Pod)
    for impact in impacts:
        if impact.doubts and impact.outcome != "down":
            after.note_unseen(f"{impact.workload.ref}: placement is not modelled, since {impact.doubts[0]}")
    return ()
