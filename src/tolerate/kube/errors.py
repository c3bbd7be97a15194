"""Expected failures. Each is shown as one message, and decides the exit code."""


class TolerateError(Exception):
    exit_code = 1


class InputError(TolerateError):
    """Wrong usage or unreadable input."""

    exit_code = 2


class NoAnswerError(TolerateError):
    """The cluster, or something else that the answer needs, could not be read."""

    exit_code = 3
