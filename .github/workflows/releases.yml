# The full suite on each CUDA release, spread over GPU runners, and one report over all of them.
# Set the repository variable GPU_RUNNER to the label of a runner with a GPU and driver 580 or later.
name: CUDA releases

on:
  workflow_dispatch:
  schedule:
    - cron: "17 4 * * 1"

permissions:
  contents: read

jobs:
  list:
    if: vars.GPU_RUNNER != '' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    outputs:
      releases: ${{ steps.list.outputs.releases }}
    steps:
      - name: Check that there is a GPU runner
        if: vars.GPU_RUNNER == ''
        run: echo "::error::Set the repository variable GPU_RUNNER to a runner's label." && exit 1
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: python -m pip install nox
      - id: list
        shell: bash
        run: |
          releases=$(nox --list --json -s cusolver | jq -c '[.[].call_spec.cuda]')
          echo "releases=$releases" >> "$GITHUB_OUTPUT"

  record:
    needs: list
    runs-on: ${{ vars.GPU_RUNNER }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        cuda: ${{ fromJSON(needs.list.outputs.releases) }}
        shard: [1, 2]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: python -m pip install nox
      - run: nox -s "cusolver($CUDA)" -- --suite full --shard "$SHARD"
        env:
          CUDA: ${{ matrix.cuda }}
          SHARD: ${{ matrix.shard }}/2
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: records-${{ matrix.cuda }}-${{ matrix.shard }}
          path: chol-releases/*/*.json
          if-no-files-found: error

  report:
    needs: record
    if: ${{ !cancelled() && needs.record.result != 'skipped' }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: python -m pip install nox
      - uses: actions/download-artifact@v4
        with:
          pattern: records-*
          path: chol-releases
      - name: Merge the shards and compare the releases
        run: nox -s report
      - if: ${{ !cancelled() }}
        run: cat chol-releases/report/comparison.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report
          path: chol-releases/report
