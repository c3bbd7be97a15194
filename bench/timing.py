"""Running a command as a whole process, for its time and its memory."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

TOLERATE = str(Path(sys.executable).with_name("tolerate"))


class Run(NamedTuple):
    seconds: float
    code: int
    output: bytes
    # The most that the process and its children held together; 0 unless it was watched.
    megabytes: float = 0


def run(command, env=None, *, watch=False):
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        start, peak = time.perf_counter(), 0
        process = subprocess.Popen([*map(str, command)], stdout=output, stderr=errors, env=os.environ | (env or {}))
        while watch and process.poll() is None:
            peak = max(peak, resident(process.pid))
            time.sleep(0.05)
        code = process.wait()
        seconds = time.perf_counter() - start
        output.seek(0)
        errors.seek(0)
        return Run(seconds, code, output.read(200 * 2**20) or errors.read(), peak)


def resident(pid):
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        return sum(each.memory_info().rss for each in (process, *process.children(recursive=True))) / 2**20
    return 0


def timed(command, right, env=None, *, times=3, before=lambda: None, watch=False):
    """The median time of runs that each gave the right answer."""
    runs = []
    for _ in range(times):
        before()
        runs.append(run(command, env, watch=watch))
        assert right(runs[-1]), f"A wrong answer from {command}: {runs[-1].code} {runs[-1].output[:600]}"
    return runs[0]._replace(
        seconds=statistics.median(each.seconds for each in runs), megabytes=max(each.megabytes for each in runs)
    )


def succeeded(result):
    return result.code == 0


def heading(text):
    print(
        f"\n{text}\n\n| work | tolerate | baseline | ratio | target | |\n| --- | --- | --- | --- | --- | --- |",
        flush=True,
    )


def row(work, ours, theirs, *, unit="s", faster=None, at_most=None):
    """`faster` is the least that baseline over ours may be; `at_most` the most that ours over baseline may be."""
    ratio = theirs / ours if faster else ours / theirs
    met = ratio >= faster if faster else ratio <= at_most
    better = "faster" if unit == "s" else "less"
    said, target = (f"{ratio:.1f}x {better}", f"{faster}x") if faster else (f"{ratio:.2f}x", f"at most {at_most}x")
    cells = [work, f"{ours:.4g} {unit}", f"{theirs:.4g} {unit}", said, target, "met" if met else "MISSED"]
    print(f"| {' | '.join(cells)} |", flush=True)
