"""What a command is asked about: the cluster of a kubeconfig, or files; and which of its nodes change."""

from __future__ import annotations

import re
import weakref
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

from msgspec.structs import replace as replace_fields

from tolerate.clients import proxy
from tolerate.clients.background import in_background
from tolerate.clients.eks_target import Target
from tolerate.clients.proxy import Connection
from tolerate.kube.base import Ref
from tolerate.kube.errors import InputError
from tolerate.kube.kinds import Kinds
from tolerate.kube.references import parse_ref, resolve, resolve_all
from tolerate.kube.selectors import parse_selector
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.taints import LABEL_KEY, Taint
from tolerate.kube.wording import some
from tolerate.platforms.locks import parse_taint
from tolerate.results.commands import for_cluster, for_files
from tolerate.results.findings import Report
from tolerate.simulate.change import NodeChange
from tolerate.simulate.request import Operations, change_for, validate_nodes

if TYPE_CHECKING:
    from tolerate.clients.eks import Eks
    from tolerate.clients.kube import Api

R = TypeVar("R", bound=Report)


def load(*paths: str | Path, namespace: str | None = None, assume_complete: bool = False) -> Source:
    """Files or folders of dumps or manifests, as for `-f`. They are read by each function that is given them."""
    if not paths:
        raise InputError("Name a file or folder to load. For a cluster, use connect().")
    return Source(files=tuple(map(str, paths)), namespace=namespace, assume_complete=assume_complete)


def connect(
    *, kubeconfig: str | Path | None = None, context: str | None = None, namespace: str | None = None
) -> Source:
    """The cluster of a kubeconfig. Its `kubectl proxy` starts on first use, and ends with the `with` block."""
    return Source(Connection(str(kubeconfig) if kubeconfig else None, context), namespace=namespace)


@dataclass(eq=False)
class Source:
    connection: Connection = field(default_factory=Connection)
    files: tuple[str, ...] = ()
    # Narrows the report or change. Every namespace is read all the same.
    namespace: str | None = None
    # Whether EKS managed add-ons are included, and what the user has said of their cluster.
    with_eks: bool = False
    eks_given: Target = field(default_factory=Target)
    assume_complete: bool = False
    # These are told each message, and each piece of work for as long as it takes.
    say: Callable[[str], None] = lambda _: None
    working: Callable[[str], AbstractContextManager[object]] = nullcontext

    def __post_init__(self) -> None:
        # Until this is set, the proxy itself refuses anything but reads.
        self.writes = False
        self.last_read = Snapshot({})
        self._apis: dict[bool, Api] = {}
        self._resources = ExitStack()
        weakref.finalize(self, self._resources.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()
        self._apis.clear()

    def in_context(self, context: str) -> Source:
        """Another cluster of the same kubeconfig. It is closed with this one, at the latest."""
        other = replace(self, connection=self.connection._replace(context=context))
        self._resources.callback(other._resources.close)
        return other

    @property
    def api(self) -> Api:
        if self.writes not in self._apis:
            self._apis[self.writes] = self._resources.enter_context(proxy.connect(self.connection, writes=self.writes))
        return self._apis[self.writes]

    @property
    def eks_target(self) -> Target:
        """Completed from the kubeconfig. Files need not come from its cluster, so they get only what was given."""
        return self.eks_given if self.files else self.eks_given.completed_from(self.connection.config())

    @cached_property
    def eks(self) -> Eks:
        """Made with no request sent."""
        try:
            from tolerate.clients.eks import Eks
        except ModuleNotFoundError as error:
            raise InputError(f"--eks needs {error.name}: pip install 'kubectl-tolerate[eks]'") from error
        if not (target := self.eks_target).cluster:
            where = "Files do" if self.files else "The kubeconfig does"
            raise InputError(f"{where} not say which EKS cluster this is. Add --eks-cluster NAME.")
        return Eks(target)

    @cached_property
    def _name(self) -> Future[str]:
        return in_background(self._described)

    def _described(self) -> str:
        if self.files:
            return some(["stdin" if path == "-" else path for path in self.files])
        config = self.connection.config()
        if not (config.get("contexts") and config.get("clusters")):
            return "the cluster that kubectl reaches with no kubeconfig"
        # A server's URL may hold a login.
        server = re.sub(r"(?<=//)[^/]*@|\?.*", "", config["clusters"][0]["cluster"].get("server", ""))
        return f"the cluster of context {config['contexts'][0]['name']}, at {server}"

    def read(self, kinds: Kinds, *, from_files: Kinds = ()) -> Snapshot:
        """`from_files` are the kinds that the caller asks a cluster for by itself, in part."""
        with self.working(f"reading {some(self.files)}" if self.files else "reading the cluster"):
            self.last_read = snapshot = self._read((*kinds, *from_files) if self.files else kinds)
        # Every cluster has `default`, whether or not the files show it.
        if self.namespace and not snapshot.unread and self.namespace not in (*snapshot.namespaces, "default"):
            resolve(Ref("Namespace", "", self.namespace), [Ref("Namespace", "", n) for n in snapshot.namespaces])
        return snapshot

    def _read(self, kinds: Kinds) -> Snapshot:
        # Each reader is imported only if it is used: YAML and HTTP both take a while.
        if self.files:
            from tolerate.sources.files import read_files

            return read_files(self.files, kinds, assume_complete=self.assume_complete)
        api = self.api
        # kubectl takes a moment to say the name, so it is asked while the cluster is read.
        _ = self._name
        from tolerate.sources.cluster import read_cluster

        return read_cluster(api, kinds)

    def find(self, text: str, known: Collection[Ref]) -> Ref:
        """The object that REF names."""
        return resolve(self.completed(parse_ref(text)), known)

    def find_all(self, texts: Iterable[str]) -> set[Ref]:
        """The workloads of the last read that REFs or patterns name, even those that could not be read."""
        known = {*self.last_read.workloads, *self.last_read.unreadable}
        return {ref for text in texts for ref in resolve_all(self.completed(parse_ref(text)), known)}

    def completed(self, ref: Ref) -> Ref:
        """Like kubectl, it takes a missing namespace from -n or the context."""
        if ref.namespace or ref.kind == "Node":
            return ref
        return ref._replace(namespace=self.namespace or ("default" if self.files else self.connection.namespace()))

    def named_in(self, report: R) -> R:
        """The report with this source's name, and with each command that it suggests keeping this source."""
        findings = tuple(
            replace_fields(each, remedy=replace_fields(each.remedy, command=self._kept_in(each.remedy.command)))
            for each in report.findings
        )
        name, next_command = self._name.result(), self._kept_in(report.next_command)
        return replace_fields(report, source=name, findings=findings, next_command=next_command)

    def _kept_in(self, suggested: str | None) -> str | None:
        if suggested and self.files:
            flags = [word for path in self.files for word in ("-f", path)]
            return for_files(suggested, [*flags, "--assume-complete"] if self.assume_complete else flags)
        return suggested and for_cluster(suggested, self.connection.flags)


@dataclass
class Nodes:
    """The nodes that a taint reaches (`-l`, `--node`), and the other changes, named as the flags of `check` are."""

    selector: str | None = None
    names: Sequence[str] = ()
    remove: Sequence[str] = ()
    add: Sequence[str | Path] = ()
    drain: Sequence[str] = ()
    roll: Sequence[str] = ()
    surge: int | None = None
    max_unavailable: int | None = None
    lose: Sequence[str] = ()
    lose_each: str | None = None

    def __post_init__(self) -> None:
        # Before any cluster is read, or a slip would make every cluster of a fleet unseen.
        if self.selector is not None:
            parse_selector(self.selector)
        for text in (*self.remove, *self.drain, *self.roll, *self.lose):
            validate_nodes(text)
        if not self.roll and (self.surge, self.max_unavailable) != (None, None):
            raise InputError("--surge and --max-unavailable set the pace of --roll. Add it, or leave them out.")
        surge, unavailable = 1 if self.surge is None else self.surge, self.max_unavailable or 0
        if min(surge, unavailable) < 0 or not surge + unavailable:
            raise InputError("A roll needs a --surge or a --max-unavailable above 0, and neither may be negative.")
        if self.lose_each is not None and not LABEL_KEY.fullmatch(self.lose_each):
            raise InputError(
                f"--lose-each takes node, zone, pool, capacity-type or a label key, not {self.lose_each!r}."
            )
        files = tuple(map(str, self.add))
        self.operations = Operations(
            (*self.remove,), (), files, (*self.drain,), (*self.roll,), surge, unavailable, (*self.lose,), self.lose_each
        )
        if files:
            from tolerate.sources.pools import read_pools

            self.operations = self.operations._replace(pools=read_pools(files))

    def taints(self, given: Iterable[str | Taint]) -> tuple[Taint, ...]:
        """Parsed, and each once."""
        taints = tuple(dict.fromkeys(parse_taint(each) if isinstance(each, str) else each for each in given))
        if (self.selector is not None or self.names) and not taints:
            raise InputError("-l and --node say which nodes a taint reaches, so they need a TAINT.")
        return taints

    def change(self, snapshot: Snapshot, taints: Sequence[Taint]) -> NodeChange:
        return change_for(snapshot, taints, self.selector, self.names, self.operations)


DEFAULT_NODES = Nodes()
