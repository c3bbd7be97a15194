"""What a run has come to for each workload: its replacements, why some have no place, and what is in doubt."""

from collections import defaultdict
from collections.abc import Iterator

from tolerate.kube.nodes import ZONE
from tolerate.kube.pods import Pod
from tolerate.kube.wording import some
from tolerate.platforms.ec2 import DEVICES, TRAIT
from tolerate.platforms.karpenter import CAPACITY_TYPE
from tolerate.platforms.offerings import unlisted_with
from tolerate.scheduler.nodeindex import positions
from tolerate.scheduler.topology import hard_spread
from tolerate.simulate.controllers import Controllers
from tolerate.simulate.impact import Replacement
from tolerate.simulate.launcher import NodeClaim
from tolerate.simulate.replacements import tolerant
from tolerate.simulate.replicas import Replica
from tolerate.simulate.setup import Setup


def conclude(controllers: Controllers, moved: list[Replica]) -> None:
    """Write what became of each replica into its workload's impact."""
    index, by_workload = controllers.setup.index, defaultdict(list)
    for replica in moved:
        by_workload[replica.impact].append(replica)
    for impact, replicas in by_workload.items():
        # A pod that was Pending and has started makes up for one that is stranded, unless each has its own identity.
        alike = not impact.workload.ref.kind.startswith("StatefulSet")
        started = sum(alike and each.ready and not each.is_displaced for each in replicas)
        stranded = [each for each in replicas if each.is_stranded][started:]
        for replica in replicas:
            node = "" if replica.position is None or replica.stuck else index.nodes[replica.position].name
            if replica.pod and (replica.is_displaced or node):
                impact.replacements.append(Replacement(replica.original, replica.pod, node))
            if node and replica.is_displaced:
                impact.moves_to |= index.named([node]) & ~controllers.setup.placement.gone
        impact.doubts += dict.fromkeys(doubt for each in replicas if each.new for doubt in each.new.doubts)
        if stranded and _explain(controllers, stranded):
            impact.stranded = len(stranded)
    doubts = {
        id(pod): f"it goes to {claim.offer.pool.ref}, and {doubt}"
        for claim in controllers.launcher.claims
        for pod in claim.pods
        if (doubt := next(_doubts_about(controllers.setup, claim, pod), None))
    }
    for replica in (each for each in moved if each.is_displaced and id(each.pod) in doubts):
        replica.impact.doubts.append(doubts[id(replica.pod)])


def _doubts_about(setup: Setup, claim: NodeClaim, pod: Pod) -> Iterator[str]:
    pool, asked, name = claim.offer.pool, setup.scheduler.capacity.asked(pod), claim.offering.name
    if not claim.offering.is_known:
        yield f"the size of {name} is not known" if name else "it names no instance type"
    if "ephemeral-storage" in asked and not claim.offering.knows_disk:
        yield "only its launch template says how large the disk is"
    if pool.node_class.plain_image and not asked.keys().isdisjoint(DEVICES.values()):
        yield f"its image {pool.node_class.plain_image} has no driver for the device"
    if pool.named_values(CAPACITY_TYPE) == ["reserved"]:
        yield "nothing says what is left of its capacity reservations"
    for each in claim.offer.open_requirements(pod.spec) if claim.wanted else ():
        if pool.usual_key(each.key).startswith(TRAIT) and each.operator not in ("NotIn", "DoesNotExist"):
            yield f"the table of instance types lacks {each.key}"
    if pool.subnets:
        nodes, spec = setup.index.of_pool(pool.ref), pod.spec
        zones = [each & nodes for each in setup.index.domains(ZONE).values() if each & nodes]
        keys = [each.topology_key for each in spec.pod_affinity + spec.pod_anti_affinity]
        by_zone = ZONE in keys or any(each.topology_key == ZONE for each in hard_spread(pod))
        if pool.subnets < len(zones) and (by_zone or not all(each & setup.scheduler.allowed(pod) for each in zones)):
            yield f"nothing says which of {len(zones)} zones its subnets are in"


def _explain(controllers: Controllers, stranded: list[Replica]) -> bool:
    """Note why they have no replacement. False if that is in doubt."""
    setup, impact = controllers.setup, stranded[0].impact
    placement, scheduler = setup.placement, setup.scheduler
    impact.needs_toleration |= any(each.by_taint for each in stranded)
    if held := next(filter(None, (controllers.held_up_by(each) for each in stranded[:2] if each.new)), None):
        impact.held_up_by = held.name
    replica = next((each for each in stranded if each.pod), None)
    if replica is None or replica.new is None or replica.new.fault or impact.workload.is_daemon_set:
        return True
    pod = replica.new.pod
    if placement.reach and not impact.needs_toleration:
        impact.needs_toleration = scheduler.fits(tolerant(pod, placement.reach), ~scheduler.allowed(pod))
    if resource := replica.new.unlisted_resource:
        impact.doubts.append(f"its node lists no {resource}, so dynamic resource allocation must serve that")
        return False
    pools = (setup.offers.at[at].pool for at in positions(scheduler.allowed(pod) & setup.index.elastic))
    if families := {name for pool in pools if (name := unlisted_with(pool, scheduler.capacity.asked(pod)))}:
        impact.doubts.append(f"only {some(sorted(families))} could have its device, and their sizes are not known")
        return False
    placement.note_failures(impact, pod, [*controllers.launcher.failures(pod)])
    return True
