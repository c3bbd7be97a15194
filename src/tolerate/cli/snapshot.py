from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from tolerate.api.source import Source
from tolerate.cli.output import say
from tolerate.cli.progress import progress
from tolerate.cli.source import source_options
from tolerate.kube.errors import InputError, NoAnswerError
from tolerate.kube.wording import count
from tolerate.sources.kinds import ALL_KINDS
from tolerate.sources.redaction import redacted
from tolerate.sources.saved import check_target, save, saved_lines


@click.command()
@click.argument("file", default="-", type=click.Path(dir_okay=False, writable=True, readable=False, allow_dash=True))
@click.option("-o", "--output", type=click.Choice(["json"]), expose_value=False, help="The only form.")
@source_options
def snapshot(file: str, source: Source) -> None:
    """Save what the analyses read to FILE or stdout, for other commands' -f.

    It holds no Secret, environment value, argument or last-applied annotation. FILE gets mode 0600, and is
    replaced only if it is a snapshot or empty.

    \b
    Examples:
      tolerate snapshot cluster.json
      tolerate check sunk -f cluster.json
      tolerate snapshot -f kubectl-dump.yaml > safe-to-attach.json
    """
    if source.namespace:
        raise InputError("A snapshot holds every namespace, since taints cross them. Give -n when you read it.")
    path = None if file in ("-", "/dev/stdout") else Path(file)
    if path:
        with _writing(path):
            check_target(path)
    with progress.step("removing what may be secret"):
        read = redacted(source.read(ALL_KINDS))
    with _writing(path):
        if path:
            save(path, saved_lines(read))
        else:
            with click.open_file("-", "wb") as stdout:
                stdout.writelines(saved_lines(read))
                stdout.flush()
    if path:
        say(f"Saved {count(sum(map(len, read.objects.values())), 'object')} to {file}.")
    if read.unseen:
        raise NoAnswerError(f"The snapshot is written, but lacks {'; '.join(read.unseen)}")


@contextmanager
def _writing(path: Path | None) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"Cannot write {path or 'stdout'}: {error.strerror}.") from error
