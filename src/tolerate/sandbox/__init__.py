"""A throwaway real control plane with a simulated kubelet."""
