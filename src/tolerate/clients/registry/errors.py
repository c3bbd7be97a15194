"""Why a look-up has no answer."""


class UnknownError(Exception):
    """Its text reaches reports, so it never quotes a server, a credential helper or a library."""


class NoTlsError(UnknownError):
    """Nothing that speaks TLS answered at that address."""


class SilenceError(UnknownError):
    """The time ran out."""

    def __init__(self, registry: str, seconds: float) -> None:
        super().__init__(f"{registry} did not answer within {seconds:g} s")
