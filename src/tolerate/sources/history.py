"""The Events and revisions that bear on one subject. A big cluster has far too many to list them all."""

from tolerate.clients.kube import Api
from tolerate.kube.base import Ref
from tolerate.kube.controllers import ControllerRevision
from tolerate.kube.events import Event
from tolerate.kube.snapshot import Snapshot
from tolerate.sources.cluster import Listing, with_listings


def with_history(api: Api, snapshot: Snapshot, subject: Ref | None) -> Snapshot:
    return with_listings(api, snapshot, _listings(subject))


def _listings(subject: Ref | None) -> list[Listing]:
    if subject is None or subject.kind == "Node":
        # Any pod's Events may count here, but for those that every start leaves.
        return [(Event, "", "reason!=Pulling,reason!=Pulled,reason!=Created,reason!=Started,reason!=SuccessfulCreate")]
    # A chain can lead anywhere, and what it needs there is warnings.
    listings: list[Listing] = [
        (Event, "", "type=Warning,reason!=FailedScheduling,reason!=BackOff"),
        (Event, "", "involvedObject.kind=Node"),
        (Event, subject.namespace, "involvedObject.kind=PersistentVolumeClaim"),
    ]
    if subject.kind == "Pod":
        listings.append((Event, subject.namespace, f"involvedObject.name={subject.name}"))
        listings.append((Event, subject.namespace, "reason=SuccessfulDelete"))
    else:
        listings.append((Event, subject.namespace, "reason!=Pulling,reason!=Pulled,reason!=Created,reason!=Started"))
    if subject.kind == "DaemonSet":
        listings.append((ControllerRevision, subject.namespace, ""))
    return listings
