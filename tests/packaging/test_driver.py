"""The driver query."""

import subprocess
import sys

import pytest

import chol.cuda


def test_an_impostor_of_the_driver_is_named(workshop, monkeypatch):
    impostor = workshop.library("libcuda.so.1", defines=["other"])
    monkeypatch.setenv("LD_LIBRARY_PATH", str(impostor.parent))
    run = subprocess.run([sys.executable, "-m", "chol", "info"], capture_output=True, text=True, check=False)
    assert f"{impostor} is not NVIDIA's driver" in run.stdout
    assert "Traceback" not in run.stderr


@pytest.mark.gpu
def test_devices_agree_with_cupy():
    assert chol.cuda.why_unavailable() is None
    from cupy.cuda import runtime

    devices = chol.cuda.devices()
    assert len(devices) == runtime.getDeviceCount()
    for device in devices:
        properties = runtime.getDeviceProperties(device.index)
        assert device.name == properties["name"].decode()
        assert device.compute_capability == (properties["major"], properties["minor"])
        assert device.memory == properties["totalGlobalMem"]
        assert 1000 * device.driver_cuda[0] + 10 * device.driver_cuda[1] == runtime.driverGetVersion()


@pytest.mark.gpu
def test_the_driver_is_among_the_mapped_libraries():
    assert chol.cuda.devices()
    assert "cuda" in [library.name for library in chol.cuda.mapped()]
