"""A throwaway real control plane with a simulated kubelet: for `demo`, tests and benchmarks."""

from tolerate.sandbox.box import Sandbox

__all__ = ["Sandbox"]
