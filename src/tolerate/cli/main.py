"""The entry point: finds the command, and turns expected failures into one message and an exit code."""

import gc
import os
import re
import sys
from copy import copy
from importlib import import_module

import click

# Each with its module, which is imported only when it runs, so that `--help` is instant.
COMMANDS = {
    "check": ("questions", "What will this change to the nodes break? What is at risk now?"),
    "fix": ("changes", "Make the system workloads survive a taint."),
    "undo": ("changes", "Take back what fix added."),
    "verify": ("questions", "Is the cluster really working under a taint?"),
    "guard": ("guard", "Keep the repair in place, and record which taint evicts what."),
    "why": ("questions", "Why was this evicted, why is it pending, why is it missing from a node?"),
    "coverage": ("questions", "Which DaemonSet runs on which nodes, and what keeps it off the rest?"),
    "spread": ("changes", "Put a workload's replicas on different nodes."),
    "snapshot": ("snapshot", "Save what the analyses read, to study offline or attach to a ticket."),
    "demo": ("demo", "See it work, on a throwaway local cluster."),
    "schema": ("schema", "Print the JSON Schema of the JSON reports."),
    "completion": ("completion", "Print the script for tab completion in a shell."),
}
COMPLETE_VARIABLE = "_TOLERATE_COMPLETE"
_AS_PLUGIN = "kubectl tolerate"


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"tolerate.cli.{COMMANDS[cmd_name][0]}"), cmd_name)
        # Completion is for the `tolerate` executable, since kubectl has its own.
        return command if cmd_name == "completion" else _spelt_as_run(command, ctx)

    def format_help_text(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        click.Command.format_help_text(_spelt_as_run(self, ctx), ctx, formatter)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # kubectl takes `-o=json`, where click would read the value as "=json".
        end = args.index("--") if "--" in args else len(args)
        split = (word.split("=", 1) if re.match("-[a-z]=", word) else [word] for word in args[:end])
        return super().parse_args(ctx, [part for parts in split for part in parts] + args[end:])

    def invoke(self, ctx: click.Context) -> None:
        from tolerate.kube.errors import TolerateError

        ctx.color = False if os.environ.get("NO_COLOR") else None
        try:
            super().invoke(ctx)
        except TolerateError as error:
            from tolerate.cli.output import say

            say(f"Error: {error}")
            ctx.exit(error.exit_code)


def _spelt_as_run(command: click.Command, ctx: click.Context) -> click.Command:
    """With its examples starting as the user's own command did."""
    if ctx.info_name != _AS_PLUGIN:
        return command
    spelt = copy(command)
    spelt.help = re.sub(r"(?m)(^ +|\| )tolerate ", rf"\1{_AS_PLUGIN} ", command.help or "")
    return spelt


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="kubectl-tolerate", message="tolerate %(version)s")
def tolerate() -> None:
    """Keep a cluster's system pods alive when its nodes are tainted or replaced.

    A TAINT is key[=value]:Effect, or sunk for sunk.coreweave.com/lock=true:NoExecute.

    \b
    Examples:
      tolerate check sunk
      tolerate fix sunk
      tolerate verify sunk
    """


def main() -> None:
    # A snapshot is a great many objects and no cycles, so frequent collections would only cost time.
    gc.set_threshold(200_000)
    as_plugin = sys.argv[0].rpartition(os.sep)[2].startswith("kubectl-")
    try:
        tolerate(prog_name=_AS_PLUGIN if as_plugin else "tolerate", complete_var=COMPLETE_VARIABLE)
    finally:
        # Nor is there anything for the last ones, at exit, to find.
        gc.freeze()
