"""The flags that name several clusters, and the output as each one answers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

import click

from tolerate.api.questions import ask_each
from tolerate.api.source import Source
from tolerate.cli.options import Decorator, group
from tolerate.cli.output import Output, Render, say, write
from tolerate.cli.progress import progress
from tolerate.cli.source import SOURCE_FLAGS, _source, context_option
from tolerate.kube.errors import InputError
from tolerate.kube.wording import some
from tolerate.report.check import render_cluster, render_summary
from tolerate.results.fleet import ClusterResult, R, fleet_report


@dataclass(frozen=True)
class Fleet:
    source: Source
    # Empty where the question is about `source` alone.
    contexts: tuple[str, ...]

    def finish(self, ask: Callable[[Source], R], render: Render[R], output: Output) -> NoReturn:
        if not self.contexts:
            output.finish(ask(self.source), render)
        results: dict[str, ClusterResult[R]] = {}
        progress.doing = f"waiting for {some(self.contexts)}"
        for result in ask_each(self.source, self.contexts, ask, output.fail_on):
            results[result.context] = result
            progress.doing = f"waiting for {some([name for name in self.contexts if name not in results])}"
            # Told at once, so that a cluster that hangs keeps nobody from the other answers.
            if output.form != "json":
                write(render_cluster(result, render, output.form == "wide"))
            else:
                say(f"{result.context}: {result.report.verdict if result.report else result.error}")
        output.finish(fleet_report(results[name] for name in self.contexts), render_summary)


def _fleet(all_contexts: bool, context: tuple[str, ...], **flags: Any) -> Fleet:
    if not all_contexts and len(context) < 2:
        return Fleet(_source(context=context, **flags), ())
    source = _source(context=(), **flags)
    if source.files:
        raise InputError("-f reads files and no cluster, so leave out --all-contexts and --context.")
    if all_contexts and context:
        raise InputError("Give --all-contexts or --context, not both.")
    if not (contexts := tuple(dict.fromkeys(context or source.connection.contexts()))):
        raise InputError("The kubeconfig has no contexts. Name another with --kubeconfig.")
    if "" in contexts:
        raise InputError("A --context is empty. Name each cluster.")
    return Fleet(source, contexts)


def fleet_options(**more: Decorator) -> Decorator:
    return group(
        "fleet",
        _fleet,
        **more | SOURCE_FLAGS | {"context": context_option("As for kubectl. Repeat it for several clusters.")},
        all_contexts=click.option("--all-contexts", is_flag=True, help="Every cluster in the kubeconfig, in parallel."),
    )
