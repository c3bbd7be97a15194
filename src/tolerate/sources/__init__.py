"""Cluster or files to snapshot."""
