"""A pod that its volumes keep pending: a claim is not bound, or a volume is somewhere else."""

import re

from tolerate.analysis.causes.case import Case, Lead, Steps
from tolerate.analysis.causes.cures import follows, kubectl
from tolerate.analysis.causes.duties import doing, serving
from tolerate.analysis.causes.evidence import latest, quote
from tolerate.analysis.causes.gaps import barriers
from tolerate.analysis.causes.lives import Life
from tolerate.analysis.causes.node_health import is_dead
from tolerate.analysis.causes.obstacles import Obstacles, said_of
from tolerate.analysis.causes.taint_kinds import passes
from tolerate.analysis.roles import CSI_CONTROLLER, CSI_NODE
from tolerate.model.base import Ref
from tolerate.model.diagnoses import Diagnosis
from tolerate.model.findings import Remedy
from tolerate.model.messages import understood
from tolerate.model.selectors import Requirement
from tolerate.model.storage import PersistentVolume, PersistentVolumeClaim
from tolerate.model.wording import some
from tolerate.rules.nodeindex import union
from tolerate.rules.volumes import claimed_volumes, nodes_reaching

PROVISIONER = re.compile(r"""provisioner ["']([^"']+)""")
_BLAMES_CLAIM = re.compile(
    r"unbound .*PersistentVolumeClaim|persistentvolumeclaim \S+ not found|VolumeBinding|volumes to bind"
)


def unbound_claim(case: Case, life: Life) -> Steps:
    pod, said = life.pod, said_of(life)
    blamed = any(map(_BLAMES_CLAIM.search, said))
    for name, volume in claimed_volumes(case.snapshot, pod):
        claim = case.snapshot.get(PersistentVolumeClaim, name, pod.namespace)
        if volume or (claim and claim.spec.volume_name):
            case.needs(PersistentVolume)
            continue
        ref = Ref("PersistentVolumeClaim", pod.namespace, name)
        event = latest(case.events.get(ref, ()), "ProvisioningFailed", "ExternalProvisioning", "FailedBinding")
        absent = claim is None and case.needs(PersistentVolumeClaim)
        # A claim may be waiting for the pod to get a node, and then it is not the cause.
        if not (absent or blamed or event or (claim and case.scheduler.fits(pod))):
            continue
        lead = None if absent else _provisioner(case, life, understood(event.message) if event else "")
        if lead:
            yield lead
        text = "Create the claim." if absent else "Check its StorageClass and that class's provisioner."
        kind = f" (StorageClass {claim.spec.storage_class_name})" if claim and claim.spec.storage_class_name else ""
        yield Diagnosis(
            code="pending-on-claim",
            severity="error",
            certainty="inferred" if lead else "proven",
            subject=life.subject,
            message=f"Pending: its claim {name}{kind} {'does not exist' if absent else 'has no volume'}"
            + (f", because {lead.ref} is not running where it is needed." if lead else "."),
            evidence=quote(event) + said,
            remedy=follows(life.subject, lead.ref)
            if lead
            else Remedy("review", str(ref), text, kubectl("describe", ref)),
        )
        return


def _provisioner(case: Case, life: Life, said: str) -> Lead | None:
    controllers = doing(case, CSI_CONTROLLER)
    if named := PROVISIONER.search(said):
        controllers = serving(controllers, named[1]) or controllers
    for controller in controllers:
        if case.is_down(controller):
            return Lead(controller.ref)
    # A volume for a node is made in that node's zone, which only the node's plugin can report.
    if "topology" not in said and "CSINode" not in said:
        return None
    for plugin in doing(case, CSI_NODE):
        if closed := union(barriers(case, plugin, case.index.open_to(life.pod.spec)).values()):
            return Lead(plugin.ref, case.first(closed).name)
    return None


def out_of_reach(case: Case, life: Life, obstacles: Obstacles) -> Steps:
    nearest = obstacles.nearest
    for name, volume in claimed_volumes(case.snapshot, life.pod):
        if volume is None:
            continue
        reach = nodes_reaching(case.index, volume)
        place = str(volume.spec.node_affinity.required or some([v for k, v in volume.labels.items() if "zone" in k]))
        lasting = [taint for taint in nearest.taints if not passes(case, taint)]
        # Nodes set aside for others are not its own merely for being in its volume's zone.
        elsewhere = any(group.misfits == tuple(group.having("volume")) for group in obstacles.groups)
        if not reach & nearest.nodes or (lasting and elsewhere and "hostname" not in place and reach != case.index.all):
            lead = _unlabelled(case, life, volume)
            if lead:
                yield lead
            there = f"those there ({case.spell(reach)}) do not suit it" if reach else "there is no such node"
            text = f"Add a node with {place}, or restore the data to a new volume."
            yield Diagnosis(
                code="pending-on-volume-zone",
                severity="error",
                certainty="inferred" if lead else "proven",
                subject=life.subject,
                message=(
                    f"Pending: volume {volume.name} of claim {name} can be used only on nodes with {place}, "
                    f"and {there}."
                )
                + (f" {lead.node} lacks that label, which {lead.ref} sets where it runs." if lead else ""),
                remedy=follows(life.subject, lead.ref) if lead else Remedy("add-nodes", life.owner, text),
            )
            return


def _unlabelled(case: Case, life: Life, volume: PersistentVolume) -> Lead | None:
    """A node gets a CSI driver's topology labels only once the driver has run there."""
    required, source = volume.spec.node_affinity.required, volume.spec.csi
    if not (required and source):
        return None
    keys = {wish.key for term in required.node_selector_terms for wish in term.match_expressions}
    unlabelled = union(case.index.meeting(Requirement(key, "DoesNotExist")) for key in keys)
    for plugin in serving(doing(case, CSI_NODE), source.driver):
        if closed := union(barriers(case, plugin, unlabelled & case.index.open_to(life.pod.spec)).values()):
            return Lead(plugin.ref, case.first(closed).name)
    return None


def attached_elsewhere(case: Case, life: Life) -> Steps:
    pod, event = life.pod, latest(life.events, "FailedAttachVolume")
    if pod.status.phase != "Pending" or not (event and "Multi-Attach" in understood(event.message)):
        return
    siblings = life.workload.all_pods if life.workload else ()
    elsewhere = (each for each in siblings if each.spec.node_name not in ("", pod.spec.node_name))
    holder = next((each for each in elsewhere if set(each.spec.claims) & set(pod.spec.claims)), None)
    node = case.node(holder.spec.node_name) if holder else None
    where = f"{holder.spec.node_name}, for {holder.ref}" if holder else "another node"
    text = "Stop the pod that holds it. A Deployment with such a volume needs one replica and the strategy Recreate."
    if node and is_dead(case, node):
        yield Lead(node.ref)
        text = (
            f"Once {node.name} is surely powered off, delete it or taint it node.kubernetes.io/out-of-service, "
            "which detaches its volumes. Doing so while it runs can corrupt them."
        )
    yield Diagnosis(
        code="volume-attached-elsewhere",
        severity="error",
        subject=life.subject,
        message=f"Its volume serves one node at a time, and is still attached to {where}.",
        evidence=quote(event),
        remedy=Remedy("review", life.owner, text),
    )
