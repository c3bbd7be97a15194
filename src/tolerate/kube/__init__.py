"""Kubernetes' types, holding only the fields in use, and the snapshot."""
