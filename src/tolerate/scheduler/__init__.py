"""Kubernetes' own matching and placement rules, named after their upstream functions."""
