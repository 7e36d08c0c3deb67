# Builds every distribution. For a version tag, it also attaches them to a draft GitHub release.
name: Release

on:
  workflow_dispatch:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  source:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: python -m pip install build
      - run: python -m build --sdist
      - name: Check that the tag names this version
        if: github.ref_type == 'tag'
        run: test -f "dist/chol-${GITHUB_REF_NAME#v}.tar.gz"
      - uses: actions/upload-artifact@v4
        with:
          name: dist-source
          path: dist/*
          if-no-files-found: error

  extension:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: python -m pip install "cibuildwheel>=3"
      - run: cibuildwheel --output-dir dist
      - uses: actions/upload-artifact@v4
        with:
          name: dist-chol-${{ matrix.runner }}
          path: dist/*.whl
          if-no-files-found: error

  binary:
    strategy:
      fail-fast: false
      matrix:
        cuda: [12, 13]
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: python -m pip install "cibuildwheel>=3" ".[wheels]"
      - run: cibuildwheel --output-dir dist "packaging/cu${{ matrix.cuda }}"
      - run: chol-wheels audit --strict --range dist/*.whl
      - uses: actions/upload-artifact@v4
        with:
          name: dist-cu${{ matrix.cuda }}-${{ matrix.runner }}
          path: dist/*.whl
          if-no-files-found: error

  draft:
    if: github.ref_type == 'tag'
    needs: [source, extension, binary]
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          pattern: dist-*
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --verify-tag --generate-notes dist/*
        env:
          GH_TOKEN: ${{ github.token }}
