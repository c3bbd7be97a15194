#!/bin/sh
# Makes the system workloads tolerate SUNK's lock. Arguments go to `tolerate fix`, such as --context or --dry-run.
# Ends with the lines Patched, Skipped and Failed, and exits non-zero on any failure.
PATH="$PATH:$(dirname "$0")/../../.venv/bin"
command -v tolerate >/dev/null || { echo "tolerate is not installed: see README.md." >&2; exit 127; }
exec tolerate fix sunk --yes "$@"
