"""The commands that reports suggest. Names come from the cluster, and people paste these into a shell."""

import shlex


def command(*words: object) -> str:
    return shlex.join(map(str, words))
