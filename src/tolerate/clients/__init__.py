"""The outside services."""
