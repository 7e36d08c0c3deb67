"""The driver query."""

import json
import os
import runpy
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


DRIVER = """
#include <string.h>
int cuInit(unsigned flags) { return STATUS; }
int cuGetErrorName(int status, const char **name) { return STATUS; }
int cuDriverGetVersion(int *version) { *version = 13000; return 0; }
int cuDeviceGetCount(int *count) { *count = 1; return 0; }
int cuDeviceGet(int *device, int index) { *device = index; return 0; }
int cuDeviceGetName(char *name, int size, int device) { strcpy(name, "Some GPU"); return 0; }
int cuDeviceTotalMem_v2(size_t *size, int device) { *size = 1 << 30; return 0; }
int cuDeviceGetAttribute(int *value, int which, int device) {
  *value = which == 75 ? SM / 10 : SM % 10;
  return 0;
}
"""

NVRTC = """
int nvrtcVersion(int *major, int *minor) { *major = 12; *minor = MINOR; return 0; }
int nvrtcGetNumSupportedArchs(int *count) { *count = 1; return 0; }
int nvrtcGetSupportedArchs(int *architectures) { *architectures = SM; return 0; }
"""


@pytest.fixture
def ask(workshop, run, tmp_path):
    """`why_unavailable` under a stand-in for driver 580, which shows only the advice."""

    def ask(sm=90, status=0, cupy=None, **options):
        workshop.library(
            "libcuda.so.1", code=DRIVER, flags=[f"-DSM={sm}", f"-DSTATUS={status}"], into=tmp_path
        )
        if cupy:
            (tmp_path / "cupy.py").touch()
            (info := tmp_path / f"cupy_cuda{cupy}x-14.0.dist-info").mkdir(exist_ok=True)
            (info / "METADATA").write_text(f"Name: cupy-cuda{cupy}x\nVersion: 14.0\n")
        hide = "" if cupy else "sys.modules['cupy'] = None; "
        script = f"import sys, chol.cuda; {hide}print(chol.cuda.why_unavailable(**{json.dumps(options)}))"
        variables = {"LD_LIBRARY_PATH": tmp_path, "PYTHONPATH": tmp_path, "CHOL_CUSOLVER": tmp_path}
        return run(sys.executable, "-c", script, **variables).stdout

    return ask


@pytest.mark.parametrize(("status", "cause"), [(34, "is the CUDA toolkit's stub"), (803, "does not suit")])
def test_a_driver_library_that_cannot_work_is_named(ask, tmp_path, status, cause):
    assert f"{tmp_path / 'libcuda.so.1'} {cause}" in ask(status=status)


def test_a_damaged_driver_library_is_not_called_absent(run, tmp_path):
    (tmp_path / "libcuda.so.1").write_text("cut")
    script = "import chol.cuda; print(chol.cuda.why_unavailable())"
    answer = run(sys.executable, "-c", script, LD_LIBRARY_PATH=tmp_path).stdout
    assert f"will not load ({tmp_path}" in answer


@pytest.mark.parametrize(
    ("sm", "cupy", "advice"),
    [
        (70, None, 'install "cupy-cuda12x'),
        (75, None, 'install "cupy-cuda13x'),
        (70, 13, 'CUDA 13 has dropped. Uninstall cupy-cuda13x and run: python -m pip install "cupy-cuda12x'),
        (61, None, "compute capability 6.1, and chol's kernels need 7.0"),
    ],
)
def test_the_advice_suits_the_card_as_well_as_the_driver(ask, sm, cupy, advice):
    assert advice in ask(sm, cupy=cupy)


@pytest.mark.parametrize(("minor", "answer"), [(6, "needs NVRTC 12.8 or later"), (8, "None")])
def test_blackwell_needs_nvrtc_12_8(ask, workshop, monkeypatch, minor, answer):
    flags = [f"-DMINOR={minor}", f"-DSM={120 if minor >= 8 else 90}"]
    monkeypatch.setenv("CHOL_NVRTC", str(workshop.library("libnvrtc.so.12", code=NVRTC, flags=flags)))
    assert answer in ask(120, cupy=12, needs_cusolver=0)


def test_a_v100_is_not_given_cuda_13s_compiler(ask):
    answer = ask(70, needs_cupy=0, needs_cusolver=0)
    assert (
        answer == "None\n" or '"cuda-toolkit[cublas,cudart,cusolver,cusparse,nvjitlink,nvrtc]>=12' in answer
    )


def test_a_compiler_that_the_user_names_must_load(ask, tmp_path, monkeypatch):
    monkeypatch.setenv("CHOL_NVRTC", str(tmp_path / "absent.so"))
    assert "absent.so, which will not load as NVRTC" in ask(needs_cupy=0, needs_cusolver=0)


def test_the_frameworks_arrays_need_no_cupy(ask):
    assert ask(needs_cupy=0, needs_cusolver=0) == "None\n"


def test_only_what_calls_cusolver_needs_it(ask):
    assert "holds no libcusolver" in ask(cupy=13)
    assert ask(cupy=13, needs_cusolver=0) == "None\n"


@pytest.mark.parametrize(
    ("driver", "capability", "extra"), [(580, 7.0, "cu12"), (580, 12.0, "cu13"), (570, 9.0, "cu12")]
)
def test_nox_installs_the_cuda_that_suits_the_card(project, tmp_path, monkeypatch, driver, capability, extra):
    (smi := tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{driver}.65.06, {capability}'\n")
    smi.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr("nox.registry._REGISTRY", {})
    assert runpy.run_path(str(project / "noxfile.py"))["gpu_extra"]() == extra


WITHOUT_CUSOLVER = """
import chol, chol.cuda, cupy

a = cupy.asarray([[4.0, 2.0], [2.0, 5.0]])
for method in ("fused", "blocked"):
    assert chol.cholesky(a, method=method).tolist() == [[2, 0], [1, 2]]
assert "cusolver" not in [library.name for library in chol.cuda.mapped()]
try:
    chol.cholesky(a, method="looped")
except chol.UnavailableError as error:
    print(error)
"""


@pytest.mark.gpu
def test_fused_and_blocked_run_without_cusolver(run, tmp_path):
    assert (
        "holds no libcusolver" in run(sys.executable, "-c", WITHOUT_CUSOLVER, CHOL_CUSOLVER=tmp_path).stdout
    )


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
