"""Keep a Kubernetes cluster's system pods alive when its nodes are tainted or replaced.

`check(load("cluster.json"), "sunk")` returns the report that the command prints with `-o json`, and so on.
"""

from importlib import import_module

__all__ = [
    "ChangeReport", "CheckReport", "CoverageReport", "InputError", "NoAnswerError", "Nodes", "PlannedChange", "Source",
    "TolerateError", "VerifyReport", "WhyReport",
    "apply", "check", "connect", "coverage", "load", "plan_fix", "plan_spread", "plan_undo", "verify", "why",
]  # fmt: skip

# Every command imports this module, so it imports nothing until a name is used: not even `typing`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from tolerate.api.changes import PlannedChange, apply
    from tolerate.api.questions import check, coverage, verify, why
    from tolerate.api.source import Nodes, Source, connect, load
    from tolerate.api.spread import plan_spread
    from tolerate.api.tolerations import plan_fix, plan_undo
    from tolerate.kube.errors import InputError, NoAnswerError, TolerateError
    from tolerate.results.coverage import CoverageReport
    from tolerate.results.findings import WhyReport
    from tolerate.results.impacts import CheckReport
    from tolerate.results.plans import ChangeReport
    from tolerate.results.verification import VerifyReport
else:
    # Python binds a subpackage's name on its first import, which would hide the function `apply`.
    import_module("tolerate.apply")
    del globals()["apply"]

    def __getattr__(name):
        for part in ("source", "questions", "changes", "tolerations", "spread") if name in __all__ else ():
            if hasattr(module := import_module(f"tolerate.api.{part}"), name):
                return getattr(module, name)
        raise AttributeError(f"module 'tolerate' has no attribute {name!r}")

    def __dir__():
        return __all__
