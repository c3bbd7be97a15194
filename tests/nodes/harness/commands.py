"""Running programs, and waiting for them."""

import subprocess
import time
from pathlib import Path


def run(line, *more):
    """`line` is split at spaces; paths and the like go in `more`."""
    subprocess.run([*line.split(), *more], stdin=subprocess.DEVNULL, check=True)


def succeeds(line):
    return subprocess.run(line.split(), stdin=subprocess.DEVNULL, capture_output=True).returncode == 0


def start(log, command, flags=None, **options):
    arguments = [f"--{name}={value}" for name, value in (flags or {}).items()]
    with Path(f"{log}.log").open("w") as output:
        return subprocess.Popen(
            [*command, *arguments], stdin=subprocess.DEVNULL, stdout=output, stderr=output, **options
        )


def wait_for(what, condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {seconds} s for {what}.")
        time.sleep(0.25)
    return value
