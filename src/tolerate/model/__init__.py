"""Typed objects that hold only the fields in use."""
