"""Running the real executable, as a user would."""

import json
import os
import re
import subprocess
import sys
from typing import NamedTuple


class Result(NamedTuple):
    code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        assert self.stdout, f"Exit code {self.code} and no output: {self.stderr}"
        return json.loads(self.stdout)

    @property
    def answer(self):
        """The JSON report, whatever source it came from."""
        return {key: value for key, value in self.json.items() if key != "source"}

    @property
    def text(self):
        """The text report, without the port or folder that differs from run to run."""
        return re.sub(r"(?<=127\.0\.0\.1:)\d+|(?<=Source: )/\S*/", "", self.stdout)


def run(command, *, env, stdin="", timeout=120, **options):
    done = subprocess.run(
        [*map(str, command)], env=env, input=stdin, capture_output=True, text=True, timeout=timeout, **options
    )
    return Result(done.returncode, done.stdout, done.stderr)


class Tolerate:
    """Call it with the command line. `env` adds to the environment; `stdin` is text."""

    COMMAND = (sys.executable, "-m", "tolerate")

    def __init__(self, env=None):
        self._env = env or {}

    def __call__(self, *arguments, env=None, **options):
        return run([*self.COMMAND, *arguments], env=self._environment(env), **options)

    def start(self, *arguments, env=None, **options):
        """The running process, for tests that signal it or run several."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        command = [*self.COMMAND, *map(str, arguments)]
        return subprocess.Popen(command, env=self._environment(env), text=True, **pipes | options)

    def _environment(self, extra):
        return {name: str(value) for name, value in {**os.environ, **self._env, **(extra or {})}.items()}
