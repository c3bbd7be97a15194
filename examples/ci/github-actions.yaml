# Copy to .github/workflows/tolerate.yaml, and set the two values under env.
name: tolerate
on: pull_request
permissions:
  contents: read
env:
  CHART: chart
  # What pip installs tolerate from: git+URL@TAG, or a wheel.
  TOLERATE: ${{ vars.TOLERATE }}
jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: azure/setup-helm@v4
      - run: pipx install "$TOLERATE"
      - name: System workloads survive the SUNK lock
        run: |
          set -o pipefail
          helm template "$CHART" | tolerate check sunk -f -
