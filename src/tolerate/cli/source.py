"""Where a command reads from: the cluster of a kubeconfig, or files."""

from __future__ import annotations

import re
from collections.abc import Collection
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import click

from tolerate.cli.options import Decorator, group, seconds
from tolerate.cli.progress import progress
from tolerate.clients.background import in_background
from tolerate.clients.proxy import Connection, connect
from tolerate.kube.base import Ref
from tolerate.kube.errors import InputError, TolerateError
from tolerate.kube.kinds import Kinds
from tolerate.kube.references import parse_ref, resolve, resolve_all
from tolerate.kube.snapshot import Snapshot
from tolerate.kube.wording import some
from tolerate.results.commands import command

if TYPE_CHECKING:
    from tolerate.clients.kube import Api


@dataclass
class Source:
    connection: Connection
    files: tuple[str, ...] = ()
    # Narrows the report or change. Every namespace is read all the same.
    namespace: str | None = None
    # Set before the first use of `api` by a command that is going to write.
    writes: bool = False
    assume_complete: bool = False
    _name: Future[str] | None = field(default=None, init=False)

    @cached_property
    def api(self) -> Api:
        """Open until the command ends."""
        return click.get_current_context().with_resource(connect(self.connection, writes=self.writes))

    def look_up_name(self) -> None:
        """kubectl takes a moment to say, so it is asked while the cluster is read."""
        self._name = self._name or in_background(self._described)

    @property
    def name(self) -> str:
        self.look_up_name()
        assert self._name
        return self._name.result()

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
        with progress.step(f"reading {some(self.files)}" if self.files else "reading the cluster"):
            snapshot = self._read((*kinds, *from_files) if self.files else kinds)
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
        from tolerate.sources.cluster import read_cluster

        return read_cluster(api, kinds)

    def find(self, text: str, known: Collection[Ref]) -> Ref:
        """The object that REF names."""
        return resolve(self.completed(parse_ref(text)), known)

    def find_all(self, text: str, snapshot: Snapshot) -> list[Ref]:
        """The workloads that a REF or a pattern names, even those that could not be read."""
        return resolve_all(self.completed(parse_ref(text)), {*snapshot.workloads, *snapshot.unreadable})

    def completed(self, ref: Ref) -> Ref:
        """Like kubectl, it takes a missing namespace from -n or the context."""
        if ref.namespace or ref.kind == "Node":
            return ref
        return ref._replace(namespace=self.namespace or ("default" if self.files else self.connection.namespace()))

    def aimed(self, suggested: str) -> str:
        """A suggested command, with the flags that send it to the same cluster."""
        if suggested.startswith(("tolerate ", "kubectl ")) and not self.files and self.connection.flags:
            verb = " ".join(suggested.split(" ")[:2])
            return f"{verb} {command(*self.connection.flags)}{suggested.removeprefix(verb)}"
        return suggested


def _source(
    kubeconfig: str | None,
    context: tuple[str, ...],
    as_user: str | None,
    as_groups: tuple[str, ...],
    request_timeout: float,
    namespace: str | None = None,
    all_namespaces: bool = False,
    files: tuple[str, ...] = (),
    assume_complete: bool = False,
) -> Source:
    if files.count("-") > 1:
        raise InputError("Standard input can be read only once: give -f - a single time.")
    if len(set(context)) > 1:
        raise InputError("This command takes one --context. Only check and verify take several.")
    connection = Connection(kubeconfig, context[0] if context else None, as_user, as_groups, request_timeout or None)
    return Source(connection, files, None if all_namespaces else namespace, assume_complete=assume_complete)


def context_option(help_text: str) -> Decorator:
    def complete(typed: click.Context, _parameter: click.Parameter, begun: str) -> list[str]:
        try:
            names = Connection(typed.params.get("kubeconfig")).contexts()
        except TolerateError:
            return []
        return [name for name in names if name.startswith(begun) and name.isprintable()]

    # It repeats for every command, since click would otherwise take the last of two without a word.
    return click.option("--context", multiple=True, metavar="NAME", help=help_text, shell_complete=complete)


_NARROWING: dict[str, Decorator] = {
    "namespace": click.option("-n", "--namespace", help="Narrow the report or change to this namespace."),
    "all_namespaces": click.option("-A", "--all-namespaces", is_flag=True, help="Every namespace: the default."),
}
_CONNECTION: dict[str, Decorator] = {
    "kubeconfig": click.option("--kubeconfig", type=click.Path(), help="As for kubectl."),
    "context": context_option("As for kubectl."),
    "as_user": click.option("--as", "as_user", metavar="USER", help="As for kubectl."),
    "as_groups": click.option("--as-group", "as_groups", multiple=True, metavar="GROUP", help="As for kubectl."),
    "request_timeout": click.option(
        "--request-timeout",
        type=seconds,
        default="30s",
        metavar="DURATION",
        help="For each request; 0 for none.",
    ),
}
_FILES = click.option(
    "-f", "--filename", "files", multiple=True, type=click.Path(allow_dash=True, readable=False),
    help="Read this file or folder, or - for stdin, and not a cluster.",
)  # fmt: skip
_COMPLETE = click.option("--assume-complete", is_flag=True, help="With -f: a kind that the dump lacks does not exist.")

SOURCE_FLAGS = {"files": _FILES, "assume_complete": _COMPLETE, **_NARROWING, **_CONNECTION}
source_options = group("source", _source, **SOURCE_FLAGS)
connection_options = group("source", _source, **_CONNECTION)
