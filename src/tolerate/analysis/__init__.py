"""Pure: a snapshot goes in, findings or a plan come out."""
