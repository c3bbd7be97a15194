"""The watch loop that keeps a repair in place and records evictions."""
