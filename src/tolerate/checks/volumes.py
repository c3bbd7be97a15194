"""A pod that its volumes keep pending: a claim is not bound, or a volume is somewhere else."""

import re

from tolerate.checks.obstacles import Obstacles, kept_off, said_of
from tolerate.checks.registry import About, cause
from tolerate.checks.remedies import describing, fix_first
from tolerate.cluster.events import latest, quote
from tolerate.cluster.pod_history import PodHistory
from tolerate.kube.base import Ref
from tolerate.kube.messages import understood
from tolerate.kube.selectors import Requirement
from tolerate.kube.storage import PersistentVolume, PersistentVolumeClaim
from tolerate.platforms.roles import CSI_CONTROLLER, CSI_NODE
from tolerate.results.findings import Diagnosis, Remedy, Steps, UpstreamCause
from tolerate.scheduler.nodeindex import union
from tolerate.scheduler.volumes import claimed_volumes, nodes_reaching, spell_place
from tolerate.simulate.simulation import Simulation

PROVISIONER = re.compile(r"""provisioner ["']([^"']+)""")
_BLAMES_CLAIM = re.compile(
    r"unbound .*PersistentVolumeClaim|persistentvolumeclaim \S+ not found|VolumeBinding|volumes to bind"
)


@cause("pending-on-claim", about=About.UNBOUND, rank=30)
def unbound_claim(state: Simulation, history: PodHistory) -> Steps:
    pod, said = history.pod, said_of(history)
    blamed = any(map(_BLAMES_CLAIM.search, said))
    for name, volume in claimed_volumes(state.snapshot, pod):
        claim = state.snapshot.get(PersistentVolumeClaim, name, pod.namespace)
        if volume or (claim and claim.spec.volume_name):
            state.needs(PersistentVolume)
            continue
        ref = Ref("PersistentVolumeClaim", pod.namespace, name)
        event = latest(
            state.histories.events.get(ref, ()), "ProvisioningFailed", "ExternalProvisioning", "FailedBinding"
        )
        absent = claim is None and state.needs(PersistentVolumeClaim)
        # A claim may be waiting for the pod to get a node, and then it is not the cause.
        if not (absent or blamed or event or (claim and state.scheduler.fits(pod))):
            continue
        upstream = None if absent else _provisioner(state, history, understood(event.message) if event else "")
        if upstream:
            yield upstream
        text = "Create the claim." if absent else "Check its StorageClass and that class's provisioner."
        kind = f" (StorageClass {claim.spec.storage_class_name})" if claim and claim.spec.storage_class_name else ""
        yield Diagnosis(
            code="pending-on-claim",
            severity="error",
            certainty="inferred" if upstream else "proven",
            subject=history.subject,
            message=f"Pending: its claim {name}{kind} {'does not exist' if absent else 'has no volume'}"
            + (f", because {upstream.ref} is not running where it is needed." if upstream else "."),
            evidence=quote(event) + said,
            remedy=fix_first(history.subject, upstream.ref) if upstream else describing("review", ref, text),
        )
        return


def _provisioner(state: Simulation, history: PodHistory, said: str) -> UpstreamCause | None:
    controllers = state.agents.with_role(CSI_CONTROLLER)
    if named := PROVISIONER.search(said):
        controllers = state.agents.serving(controllers, named[1]) or controllers
    for controller in controllers:
        if state.is_down(controller):
            return UpstreamCause(controller.ref)
    # A volume for a node is made in that node's zone, which only the node's plugin can report.
    if "topology" not in said and "CSINode" not in said:
        return None
    return kept_off(state, state.agents.with_role(CSI_NODE), state.index.open_to(history.pod.spec))


def out_of_reach(state: Simulation, history: PodHistory, obstacles: Obstacles) -> Steps:
    nearest = obstacles.nearest
    for name, volume in claimed_volumes(state.snapshot, history.pod):
        if volume is None:
            continue
        reach = nodes_reaching(state.index, volume)
        place = spell_place(volume)
        lasting = [taint for taint in nearest.taints if not state.taints.is_transient(taint)]
        # Nodes set aside for others are not its own merely for being in its volume's zone.
        elsewhere = any(group.failures == tuple(group.having("volume")) for group in obstacles.groups)
        local = any(key.endswith("hostname") for key in _topology_keys(volume))
        if not reach & nearest.nodes or (lasting and elsewhere and not local and reach != state.index.all):
            upstream = _unlabelled(state, history, volume)
            if upstream:
                yield upstream
            there = f"those there ({state.spell(reach)}) do not suit it" if reach else "there is no such node"
            text = f"Add a node with {place}, or restore the data to a new volume."
            yield Diagnosis(
                code="pending-on-volume-zone",
                severity="error",
                certainty="inferred" if upstream else "proven",
                subject=history.subject,
                message=(
                    f"Pending: volume {volume.name} of claim {name} can be used only on nodes with {place}, "
                    f"and {there}."
                )
                + (f" {upstream.node} lacks that label, which {upstream.ref} sets where it runs." if upstream else ""),
                remedy=fix_first(history.subject, upstream.ref)
                if upstream
                else Remedy("add-nodes", history.owner, text),
            )
            return


def _unlabelled(state: Simulation, history: PodHistory, volume: PersistentVolume) -> UpstreamCause | None:
    """A node gets a CSI driver's topology labels only once the driver has run there."""
    plugins = state.agents.serving(state.agents.with_role(CSI_NODE), volume.spec.csi.driver) if volume.spec.csi else []
    unlabelled = union(state.index.meeting(Requirement(key, "DoesNotExist")) for key in _topology_keys(volume))
    return kept_off(state, plugins, unlabelled & state.index.open_to(history.pod.spec))


def _topology_keys(volume: PersistentVolume) -> set[str]:
    required = volume.spec.node_affinity.required
    return {each.key for term in required.node_selector_terms for each in term.match_expressions} if required else set()


@cause("volume-attached-elsewhere", about=About.FAILING, rank=40)
def attached_elsewhere(state: Simulation, history: PodHistory) -> Steps:
    pod, event = history.pod, latest(history.events, "FailedAttachVolume")
    if pod.status.phase != "Pending" or not (event and "Multi-Attach" in understood(event.message)):
        return
    siblings = history.workload.all_pods if history.workload else ()
    elsewhere = (each for each in siblings if each.spec.node_name not in ("", pod.spec.node_name))
    holder = next((each for each in elsewhere if set(each.spec.claims) & set(pod.spec.claims)), None)
    node = state.node(holder.spec.node_name) if holder else None
    where = f"{holder.spec.node_name}, for {holder.ref}" if holder else "another node"
    text = "Stop the pod that holds it. A Deployment with such a volume needs one replica and the strategy Recreate."
    if node and state.taints.is_dead(node):
        yield UpstreamCause(node.ref)
        text = (
            f"Once {node.name} is surely powered off, delete it or taint it node.kubernetes.io/out-of-service, "
            "which detaches its volumes. Doing so while it runs can corrupt them."
        )
    yield Diagnosis(
        code="volume-attached-elsewhere",
        severity="error",
        subject=history.subject,
        message=f"Its volume serves one node at a time, and is still attached to {where}.",
        evidence=quote(event),
        remedy=Remedy("review", history.owner, text),
    )
