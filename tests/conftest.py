"""The GPU switch, NVIDIA's wheels, and the public matrices."""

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
def uv_install():
    """Install as links into uv's cache, so that each of NVIDIA's wheels is fetched and stored once."""

    def install(*arguments, python=sys.executable):
        command = [sys.executable, "-m", "uv", "pip", "install", "--link-mode=hardlink", "-p", python]
        done = subprocess.run([*command, *arguments], capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr

    return install


@pytest.fixture(scope="session")
def headers(uv_install, tmp_path_factory):
    folder = tmp_path_factory.mktemp("headers")
    uv_install("--target", folder, "cuda-toolkit[cccl,crt,cublas,cudart,cusolver,cusparse,nvjitlink]==13.0.0")
    return folder / "nvidia/cu13/include"


@pytest.fixture(scope="session")
def public_matrices():
    folder = Path(__file__).resolve().parents[2] / "shared" / "matrices"
    if not folder.is_dir():
        pytest.skip("the public matrices are not beside this checkout")
    return folder
