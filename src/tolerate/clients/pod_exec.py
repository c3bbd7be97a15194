"""Running a command in a pod. kubectl does it, since the proxy refuses exec."""

import subprocess

from tolerate.clients.proxy import Connection
from tolerate.results.verification import ProbeTarget, Ran


def run_in_pod(connection: Connection, target: ProbeTarget, *command: str) -> Ran:
    container = ["-c", target.container] if target.container else []
    arguments = connection.command("exec", "-n", target.pod.namespace, target.pod.name, *container, "--", *command)
    try:
        done = subprocess.run(
            arguments, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=connection.timeout
        )
    except subprocess.TimeoutExpired:
        return Ran(None)
    return Ran(done.returncode, done.stdout, done.stderr)
