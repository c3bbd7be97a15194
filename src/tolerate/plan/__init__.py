"""What to write, and how: fix, undo and spread."""
