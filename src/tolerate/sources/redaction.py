"""A snapshot that is safe to pass on. Text that may hold a secret gives way to what the analyses look for in it."""

import re
from collections.abc import Iterator
from dataclasses import replace as replace_fields
from functools import cache
from typing import Any

from msgspec.structs import replace

from tolerate.checks.architecture import NO_IMAGE, NO_START
from tolerate.checks.dependencies import NO_ADDRESS, NO_CREDENTIALS, NO_DRIVER, NO_SECRET, address_parts
from tolerate.checks.volumes import PROVISIONER
from tolerate.checks.webhooks import CALL_FAILED
from tolerate.cluster.pod_history import DRAINS, REMOVALS, is_removal
from tolerate.kube.base import Annotations, Metadata, Object
from tolerate.kube.controllers import Controller, ControllerRevision, PodDisruptionBudget, RevisionData, RevisionSpec
from tolerate.kube.events import Event
from tolerate.kube.messages import REMOVED, understood, with_signs
from tolerate.kube.nodes import Node
from tolerate.kube.pods import Container, Pod, PodSpec, PodStatus, StateDetail, Template, Volume
from tolerate.kube.rbac import ClusterRoleBinding
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.storage import PersistentVolume
from tolerate.platforms.catalogue import COMPONENTS
from tolerate.platforms.cluster_autoscaler import scaling_flags
from tolerate.platforms.karpenter import NodePool
from tolerate.platforms.node_classes import EC2NodeClass, NodeClass, digests
from tolerate.results.record import VERSION, RecordError, read_record

# The Events of which reports quote what is understood.
# Others, such as a failed probe's or hook's, can repeat a command or its output.
_QUOTED_REASONS = frozenset(
    {
        *("Scheduled", "FailedScheduling", "Nominated", "NotTriggerScaleUp", "TriggeredScaleUp", "FailedScaleUp"),
        *("TaintManagerEviction", "SuccessfulDelete", "FailedCreate", "FailedDraining", "DisruptionBlocked"),
        *("FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox", "NetworkNotReady"),
        *("ProvisioningFailed", "ExternalProvisioning", "FailedBinding"),
        *REMOVALS,
        *DRAINS,
    }
)
# A truth value, a count or a duration.
_SETTING = re.compile(r"true|false|[0-9hms.]{1,12}")
_QUOTED_CONDITIONS = ("PodScheduled", "DisruptionTarget")
# Of these, reports show the match. Of the next, only that there is one counts.
_QUOTED_PHRASES = (NO_IMAGE, NO_START, NO_DRIVER, CALL_FAILED)
_STAND_INS = {NO_ADDRESS: "network is not ready", NO_CREDENTIALS: "credential", NO_SECRET: rf'\1 "{REMOVED}" not found'}


def redacted(snapshot: Snapshot) -> Snapshot:
    """Last-applied annotations are left for the file's writer, which turns them into signs."""
    clean = _Redactor(snapshot).clean
    return replace_fields(snapshot, objects={kind: list(map(clean, items)) for kind, items in snapshot.objects.items()})


class _Redactor:
    """It keeps only fixed phrases, and words that stand elsewhere in the snapshot."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._agents = set(_agent_words(snapshot))
        self._names = sorted({name.lower() for name in _served_names(snapshot) if name})
        self._signs = cache(self._signs_in_arguments)

    def clean(self, item: Object) -> Object:
        changes: dict[str, Any] = {"metadata": _metadata(item.metadata)}
        if isinstance(item, Pod):
            changes |= {"spec": self._pod_spec(item.spec), "status": self._status(item.status)}
        elif isinstance(item, Controller):
            changes |= {"spec": self._controller_spec(item.spec), "status": _with_conditions_understood(item.status)}
        elif isinstance(item, Node) or (isinstance(item, PodDisruptionBudget) and item.status):
            changes["status"] = _with_conditions_understood(item.status)
        elif isinstance(item, ControllerRevision):
            spec = PodSpec(tolerations=item.data.spec.template.spec.tolerations)
            changes["data"] = RevisionData(RevisionSpec(Template(spec=spec)))
        elif isinstance(item, ClusterRoleBinding):
            # The other subjects are people.
            changes["subjects"] = tuple(each for each in item.subjects if each.service_account)
        elif isinstance(item, NodePool):
            template = item.spec.template
            metadata = replace(template.metadata, annotations=digests(template.metadata.annotations) or None)
            changes["spec"] = replace(item.spec, template=replace(template, metadata=metadata))
            changes["status"] = _with_conditions_understood(item.status)
        elif isinstance(item, EC2NodeClass | NodeClass):
            changes["spec"] = item.spec.digested if isinstance(item, EC2NodeClass) else item.spec
            changes["status"] = _with_conditions_understood(item.status)
        elif isinstance(item, Event):
            quoted = item.reason in _QUOTED_REASONS or is_removal(item)
            changes["message"] = self._quoted(item) if quoted else self._complaint(item.message)
        return replace(item, **changes)

    def _controller_spec(self, spec: Any) -> Any:
        if job := spec.job_template:
            spec = replace(spec, job_template=replace(job, spec=self._controller_spec(job.spec)))
        template = replace(_without_notes(spec.template), spec=self._pod_spec(spec.template.spec))
        return replace(spec, template=template)

    def _pod_spec(self, spec: PodSpec) -> PodSpec:
        return replace(
            spec,
            containers=tuple(map(self._container, spec.containers)),
            init_containers=tuple(replace(each, command=(), args=()) for each in spec.init_containers),
            volumes=tuple(volume for volume in spec.volumes if volume != Volume()),
        )

    def _container(self, container: Container) -> Container:
        signs = self._signs(container.command + container.args)
        return replace(container, command=(), args=(*signs, *scaling_flags(container)))

    def _signs_in_arguments(self, arguments: tuple[str, ...]) -> tuple[str, ...]:
        text = " ".join(arguments)
        lowered = text.lower()
        names = tuple(name for name in self._names if name in lowered)
        known = (each.argument for each in COMPONENTS if each.argument and each.argument in text)
        return (*known, *names)

    def _status(self, status: PodStatus) -> PodStatus:
        return replace(
            status,
            message=understood(status.message),
            conditions=tuple(
                replace(each, message=understood(each.message) if each.type in _QUOTED_CONDITIONS else "")
                for each in status.conditions
            ),
            container_statuses=tuple(map(self._container_status, status.container_statuses)),
            init_container_statuses=tuple(map(self._container_status, status.init_container_statuses)),
        )

    def _container_status(self, status: Any) -> Any:
        state, last_state = (
            replace(each, waiting=self._detail(each.waiting), terminated=self._detail(each.terminated))
            for each in (status.state, status.last_state)
        )
        return replace(status, state=state, last_state=last_state)

    def _detail(self, detail: StateDetail | None) -> StateDetail | None:
        return detail and replace(detail, message=self._complaint(detail.message))

    def _quoted(self, event: Event) -> str:
        shown = understood(event.message)
        if event.type == "Normal" or REMOVED not in shown:
            return shown
        kept = self._signs_in_message(shown)
        return with_signs(shown, (sign for sign in self._signs_in_message(event.message) if sign not in kept))

    def _complaint(self, text: str) -> str:
        return text and " ".join([REMOVED, *self._signs_in_message(text)])

    def _signs_in_message(self, text: str) -> list[str]:
        quoted = [found[0] for phrase in _QUOTED_PHRASES if (found := phrase.search(text))]
        fixed = [found.expand(words) for phrase, words in _STAND_INS.items() if (found := phrase.search(text))]
        agents = sorted(self._agents & address_parts(text))
        # A webhook's name runs up to the next quote.
        return [*(f'{phrase}"' if phrase.count('"') == 1 else phrase for phrase in quoted), *fixed, *agents]


def _agent_words(snapshot: Snapshot) -> Iterator[str]:
    """An error that names a DaemonSet or its port points to that DaemonSet."""
    for workload in snapshot.workloads.values():
        if workload.is_daemon_set:
            yield workload.ref.name
            for container in workload.template.spec.containers:
                yield from (str(n) for port in container.ports for n in (port.host_port, port.container_port) if n)


def _served_names(snapshot: Snapshot) -> Iterator[str]:
    """The drivers, resources and taint keys by which a workload's arguments can show what it serves."""
    taints = [taint for node in snapshot.nodes for taint in node.taints]
    for pool in snapshot.all(NodePool):
        taints += pool.spec.template.spec.taints + pool.spec.template.spec.startup_taints
    for taint in taints:
        yield from (taint.key, taint.key.partition("/")[0])
    yield from (volume.spec.csi.driver for volume in snapshot.all(PersistentVolume) if volume.spec.csi)
    for spec in [workload.template.spec for workload in snapshot.workloads.values()] + [p.spec for p in snapshot.pods]:
        yield from (volume.csi.driver for volume in spec.volumes if volume.csi)
        for asked in filter(None, (container.resources for container in spec.containers + spec.init_containers)):
            yield from (name for name in asked.requests | asked.limits if "/" in name)
    for event in snapshot.all(Event):
        for phrase in (NO_DRIVER, PROVISIONER) if event.reason in _QUOTED_REASONS else ():
            if found := phrase.search(understood(event.message)):
                yield from filter(None, found.groups())


def _with_conditions_understood(status: Any) -> Any:
    conditions = tuple(replace(each, message=understood(each.message)) for each in status.conditions)
    return replace(status, conditions=conditions)


def _without_notes(template: Any) -> Any:
    """A template's annotations count only for where Fargate puts its pods."""
    wanted = template.metadata.known_annotations.compute_type
    notes = Annotations(compute_type=wanted) if wanted else None
    return replace(template, metadata=replace(template.metadata, annotations=notes))


def _metadata(metadata: Metadata) -> Metadata:
    if (notes := metadata.annotations) is None:
        return metadata
    record = notes.record and _record(metadata)
    settings = ("do_not_disrupt", "safe_to_evict", "index_failures", "is_default_class")
    odd = {name: "" for name in settings if not _SETTING.fullmatch(getattr(notes, name))}
    return replace(metadata, annotations=replace(notes, record=record, mirror=notes.mirror and "", **odd))


def _record(metadata: Metadata) -> str:
    """Written afresh, since anyone can put anything in an annotation. One that cannot be read stays so."""
    try:
        return read_record(metadata).encode()
    except RecordError:
        version = re.search(r'"version": ?(\d{1,9})\b', metadata.known_annotations.record or "")
        return f'{{"version":{version[1]}}}' if version and int(version[1]) != VERSION else REMOVED
