name: Cholesky
on: [push, pull_request]
permissions:
  contents: read
env:
  CHOL_SOURCE: ${{ vars.CHOL_SOURCE }}

jobs:
  conformance:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: pipx run nox -s conformance
      - if: always()
        run: cat chol-results/report.md >> "$GITHUB_STEP_SUMMARY"

  wheels:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - run: pipx run nox -s wheel
      - run: pipx run nox -s advise
        continue-on-error: true  # until the wheels require the pin that it prints
      - uses: actions/upload-artifact@v4
        with:
          name: wheels
          path: wheelhouse
