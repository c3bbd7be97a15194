"""What to write, and how to write it so that nothing gets worse."""
