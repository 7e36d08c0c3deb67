name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  CHOL_STRICT_BUILD: "1"

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: true

jobs:
  nox:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        session: [tests, sanitizers, lint, types, conformance]
        python: ["3.11"]
        include:
          - session: tests
            python: "3.13"
          - session: jax
            python: "3.13"
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - if: matrix.session == 'tests'
        name: Make room for NVIDIA's wheels
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet /usr/local/.ghcup
      - run: scripts/nox -s ${{ matrix.session }}
      - if: ${{ !cancelled() && matrix.session == 'conformance' }}
        run: cat chol-results/report.md >> "$GITHUB_STEP_SUMMARY"
      - if: ${{ !cancelled() && matrix.session == 'conformance' }}
        uses: actions/upload-artifact@v4
        with:
          name: conformance
          path: chol-results

  # The repository variable GPU_RUNNER holds the label of a runner with an NVIDIA GPU.
  gpu:
    if: ${{ vars.GPU_RUNNER != '' && github.event_name == 'push' }}
    runs-on: ${{ vars.GPU_RUNNER }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: scripts/nox -s tests -- --require-gpu -m gpu --numprocesses=0
      - run: scripts/nox -s conformance -- --target chol-cuda
