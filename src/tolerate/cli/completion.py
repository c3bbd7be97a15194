"""Tab completion, for the shell and for kubectl."""

import sys

import click
from click.shell_completion import ShellComplete, get_completion_class

from tolerate.cli.main import COMPLETE_VARIABLE, tolerate

# The last line that kubectl reads: Cobra's ShellCompDirectiveDefault and ShellCompDirectiveNoFileComp.
_OFFER_FILES, _OFFER_NO_FILES = ":0", ":4"


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print the script that completes commands, flags and contexts in a shell.

    \b
    Examples:
      source <(tolerate completion bash)
      tolerate completion fish > ~/.config/fish/completions/tolerate.fish
    """
    script = get_completion_class(shell)
    assert script
    click.echo(script(tolerate, {}, "tolerate", COMPLETE_VARIABLE).source())


def for_kubectl() -> None:
    """kubectl runs `kubectl_complete-tolerate` with the words typed so far. The last is unfinished, or empty."""
    *words, begun = sys.argv[1:] or [""]
    items = ShellComplete(tolerate, {}, "tolerate", COMPLETE_VARIABLE).get_completions(words, begun)
    plain = [item for item in items if item.type == "plain"]
    for item in plain:
        click.echo(f"{item.value}\t{item.help}" if item.help else item.value)
    click.echo(_OFFER_NO_FILES if len(plain) == len(items) else _OFFER_FILES)
