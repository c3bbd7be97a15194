"""Running programs, and waiting for them."""

import os
import subprocess
import sys
import time
from pathlib import Path

_servers = {}


def run(line, *more):
    """`line` is split at spaces; paths and the like go in `more`."""
    subprocess.run([*line.split(), *more], stdin=subprocess.DEVNULL, check=True)


def succeeds(line):
    return subprocess.run(line.split(), stdin=subprocess.DEVNULL, capture_output=True).returncode == 0


def start(name, command, flags=None, **options):
    """A server, which logs to `NAME.log`. Should it end, every wait in this process fails."""
    arguments = [*command, *(f"--{flag}={value}" for flag, value in (flags or {}).items())]
    with Path(f"{name}.log").open("w") as log:
        _servers[name] = subprocess.Popen(arguments, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **options)
    return _servers[name]


def stay():
    """For as long as every server runs. Process 1 must also reap the orphans that it inherits."""
    while True:
        _check_servers()
        os.wait()


def wait_for(what, condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        _check_servers()
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {seconds} s for {what}.")
        time.sleep(0.25)
    return value


def _check_servers():
    for name, server in _servers.items():
        if server.poll() is not None:
            sys.exit(f"{name} has ended: see {name}.log.")
