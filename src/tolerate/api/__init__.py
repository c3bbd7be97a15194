"""What each command does, with no terminal."""
