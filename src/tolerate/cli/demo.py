import signal
import subprocess
import sys
from contextlib import suppress
from os import environ, pathsep

import click
import msgspec

from tolerate.cluster.state import ClusterState
from tolerate.kube.base import Ref
from tolerate.kube.errors import TolerateError
from tolerate.kube.kinds import IMPACT_KINDS
from tolerate.kube.wording import count, some
from tolerate.results import commands
from tolerate.sandbox import Sandbox
from tolerate.sandbox.box import LOCK, compute_nodes, sample
from tolerate.sources.cluster import read_cluster


@click.command()
@click.option("--keep", is_flag=True, help="Leave the cluster up until Ctrl-C, and print its kubeconfig.")
def demo(keep: bool) -> None:
    """Check, fix and lock a small EKS-and-SUNK-like cluster, on a real control plane on this machine.

    The first run downloads the control plane. Your own clusters and kubeconfig are not touched.

    \b
    Example:
      tolerate demo --keep
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    _heading("Starting etcd, the API server, the controller manager and the scheduler; kubelets are simulated")
    with Sandbox() as box:
        box.create(sample())
        box.settle()
        _run(box, "check", "sunk", expected=1)
        _run(box, "fix", "sunk", "--yes", expected=0)
        box.settle()
        _lock_and_compare(box)
        if keep:
            _heading("The cluster is still up. In another terminal:")
            click.echo(f"export KUBECONFIG={commands.command(box.kubeconfig)}")
            click.echo(f'export PATH={commands.command(box.kubectl.parent)}:"$PATH"')
            click.echo("Press Ctrl-C here to take it down.")
            with suppress(KeyboardInterrupt):
                signal.pause()


def _heading(text: str) -> None:
    click.secho(f"\n== {text}", bold=True)


def _run(box: Sandbox, *arguments: str, expected: int) -> None:
    _heading(commands.command("tolerate", *arguments))
    env = environ | {"KUBECONFIG": str(box.kubeconfig), "PATH": f"{box.kubectl.parent}{pathsep}{environ['PATH']}"}
    code = subprocess.run([sys.executable, "-m", "tolerate", *arguments], env=env).returncode
    if code != expected:
        raise TolerateError(f"The demo failed: {arguments[0]} exited with {code}, and not {expected}.")


def _lock_and_compare(box: Sandbox) -> None:
    """Let the real controllers answer: which of the same pods are still there under the taint?"""
    nodes = compute_nodes()
    before = read_cluster(box.api, IMPACT_KINDS)
    _heading(commands.command("kubectl", "taint", "nodes", *nodes, LOCK))
    box.taint(nodes, msgspec.to_builtins(LOCK))
    box.settle()
    running = {pod.metadata.uid for pod in read_cluster(box.api, IMPACT_KINDS).pods if pod.ready}
    roles = ClusterState(before).roles
    lost: list[Ref] = []
    click.echo(f"{'WORKLOAD':<54}{'ROLE':<18}SAME PODS STILL RUNNING")
    for ref, workload in sorted(before.workloads.items(), key=lambda entry: entry[0] not in roles):
        stayed = sum(pod.metadata.uid in running for pod in workload.pods)
        role = roles[ref].name if ref in roles else "application"
        click.echo(f"{ref!s:<54}{role:<18}{stayed} of {len(workload.pods)}")
        if ref in roles and stayed < len(workload.pods):
            lost.append(ref)
    if lost:
        raise TolerateError(f"The demo failed: the lock evicted pods of {some(lost)}.")
    pods = sum(len(before.workloads[ref].pods) for ref in roles)
    click.secho(f"\nAll {count(pods, 'system pod')} stayed; the lock evicted only applications.", fg="green", bold=True)
