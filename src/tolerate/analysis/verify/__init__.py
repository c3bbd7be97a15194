"""`verify`: whether one cluster works under a taint."""

from tolerate.analysis.verify.verdict import verify

__all__ = ["verify"]
