"""Asking one question of several clusters at once."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import click

from tolerate.cli.options import group
from tolerate.cli.output import Output, aimed, say, write
from tolerate.cli.progress import progress
from tolerate.cli.source import SOURCE_FLAGS, Source, _source, context_option
from tolerate.clients.proxy import Connection
from tolerate.kube.errors import InputError, NoAnswerError, TolerateError
from tolerate.kube.selectors import parse_selector
from tolerate.kube.wording import some
from tolerate.report.fleet import render_cluster, render_summary
from tolerate.results.fleet import ClusterResult, R, fleet_report

# Each cluster under way has a kubectl process of its own.
_AT_ONCE = 32


@dataclass(frozen=True)
class Fleet:
    source: Source
    # Empty where the question is about `source` alone.
    contexts: tuple[str, ...]

    def finish(self, ask: Callable[[Source], R], render: Callable[[R], str], output: Output) -> NoReturn:
        if not self.contexts:
            output.finish(ask(self.source), render, self.source)
        results: dict[str, ClusterResult[R]] = {}
        progress.doing = f"waiting for {some(self.contexts)}"
        for result in self._answers(ask, output.fail_on):
            results[result.context] = result
            progress.doing = f"waiting for {some([name for name in self.contexts if name not in results])}"
            # Told at once, so that a cluster that hangs keeps nobody from the other answers.
            if output.form == "text":
                write(render_cluster(result, render))
            else:
                say(f"{result.context}: {result.report.verdict if result.report else result.error}")
        # Its commands are aimed already, each at its own cluster.
        unaimed = Source(Connection())
        output.finish(fleet_report(results[name] for name in self.contexts), render_summary, unaimed)

    def _answers(self, ask: Callable[[Source], R], fail_on: str) -> Iterator[ClusterResult[R]]:
        """In the order in which they come."""
        from concurrent.futures import ThreadPoolExecutor, as_completed

        command = click.get_current_context()

        def answer(context: str) -> ClusterResult[R]:
            source = replace(self.source, connection=self.source.connection._replace(context=context))
            # A cluster's proxy ends with its answer, or with the command if that is interrupted.
            scope = click.Context(command.command, parent=command)
            command.call_on_close(scope.close)
            try:
                with scope:
                    report = aimed(ask(source), source)
            except TolerateError as error:
                return ClusterResult(context, NoAnswerError.exit_code, None, str(error))
            return ClusterResult(context, report.exit_code(fail_on), report, None)

        pool = ThreadPoolExecutor(_AT_ONCE)
        try:
            for done in as_completed([pool.submit(answer, context) for context in self.contexts]):
                yield done.result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


def _fleet(all_contexts: bool, context: tuple[str, ...], **flags: Any) -> Fleet:
    if not all_contexts and len(context) < 2:
        return Fleet(_source(context=context, **flags), ())
    source = _source(context=(), **flags)
    if source.files:
        raise InputError("-f reads files and no cluster, so leave out --all-contexts and --context.")
    # Otherwise a slip in a selector would read as every cluster being unseen.
    given = click.get_current_context().params
    for selector in filter(None, (given.get("selector"), *given.get("remove", ()))):
        parse_selector(selector)
    if all_contexts and context:
        raise InputError("Give --all-contexts or --context, not both.")
    if not (contexts := tuple(dict.fromkeys(context or source.connection.contexts()))):
        raise InputError("The kubeconfig has no contexts. Name another with --kubeconfig.")
    if "" in contexts:
        raise InputError("A --context is empty. Name each cluster.")
    return Fleet(source, contexts)


fleet_options = group(
    "fleet",
    _fleet,
    **SOURCE_FLAGS | {"context": context_option("As for kubectl. Repeat it for several clusters.")},
    all_contexts=click.option("--all-contexts", is_flag=True, help="Every cluster in the kubeconfig, in parallel."),
)
