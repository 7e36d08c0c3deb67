"""The GPU switch, and the public matrices."""

import functools
import subprocess
import sys
from pathlib import Path

import pytest

GPU_PROBE = "import chol.cuda; chol.cuda.load(); import cupy; cupy.zeros(1).get()"


def pytest_addoption(parser):
    parser.addoption("--require-gpu", action="store_true", help="fail GPU tests that would be skipped")


@functools.cache
def why_no_gpu():
    probe = subprocess.run([sys.executable, "-c", GPU_PROBE], capture_output=True, text=True, check=False)
    return probe.stderr.strip().splitlines()[-1][:200] if probe.returncode else None


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and (reason := why_no_gpu()):
        if item.config.getoption("--require-gpu"):
            pytest.fail(f"--require-gpu was given, but there is no GPU path: {reason}", pytrace=False)
        pytest.skip(f"no GPU path: {reason}")


@pytest.fixture(scope="session")
def public_matrices():
    folder = Path(__file__).resolve().parents[2] / "shared" / "matrices"
    if not folder.is_dir():
        pytest.skip("the public matrices are not beside this checkout")
    return folder
