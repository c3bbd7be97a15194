"""Times each command as a whole process beside its baseline. Run it with `make bench`."""
