"""Loading NVIDIA's real libraries, each time in a fresh process that sees only what the test gives it."""

import importlib.util
import json
import shutil
from pathlib import Path

import pytest

from chol_wheels import releases

pytestmark = pytest.mark.network

OLD_12, OLD_13, NEW_13 = "12.4.0", "13.0.0", "13.5.1"
SOLVER = ("nvJitLink", "cublasLt", "cublas", "cusparse", "cusolver")
REPORT = """
import json, re, sys, chol.cuda
try:
    libraries = chol.cuda.load()
except chol.errors.UnavailableError as error:
    print(json.dumps({"error": str(error)}))
    sys.exit()
assert libraries is chol.cuda.load() and libraries.cusolver.cusolverDnXpotrf
imported_cupy = "cupy" in sys.modules
AFTER
print(json.dumps({
    "version": libraries.version,
    "release": libraries.release,
    "mapped_release": chol.cuda.mapped_release(),
    "sources": {each.name: each.source for each in libraries.loaded},
    "mapped": [[lib.name, lib.version, lib.distribution, lib.relative_path] for lib in chol.cuda.mapped()],
    "files": sorted(set(re.findall(r"/.*/lib(?:cublas|cus|nvJit).*", open("/proc/self/maps").read()))),
    "imported_cupy": imported_cupy,
}))
"""


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory, uv_install):
    folders = {release: tmp_path_factory.mktemp("release") for release in (OLD_12, OLD_13, NEW_13)}
    for release, folder in folders.items():
        uv_install("--target", folder, *releases.requirements(release))
    return folders


@pytest.fixture(scope="module")
def cupy_13(new_environment):
    """An interpreter with CuPy, and with NVIDIA's wheels in site-packages, where CuPy looks for them."""
    return new_environment(
        "--no-deps", "cupy-cuda13x", "cuda-pathfinder", "nvidia-cuda-nvrtc", *shipped(OLD_13)
    )


def shipped(release):
    return [f"nvidia-{name}=={version}" for name, version in releases.components(release).items()]


@pytest.fixture(scope="module")
def child(tmp_path_factory, new_environment, run):
    """Run Python with chol and its own dependencies, but with nothing else from this environment."""
    lent = tmp_path_factory.mktemp("lent")
    for name in ("chol", "numpy", "scipy", "threadpoolctl", "rich"):
        origin = Path(importlib.util.find_spec(name).origin)
        source = origin.parent if origin.name == "__init__.py" else origin
        (lent / source.name).symlink_to(source)

    empty = new_environment()

    def call(*arguments, sites=(), python=empty, **variables):
        path = ":".join(map(str, [lent, *sites]))
        return run(python, *arguments, cwd=lent, check=False, PYTHONPATH=path, **variables)

    return call


@pytest.fixture(scope="module")
def load(child):
    def call(*sites, before="", after="", **variables):
        done = child("-c", before + REPORT.replace("AFTER", after), sites=sites, **variables)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return call


def library(folder, name):
    return next(folder.glob(f"nvidia/*/lib/lib{name}.so.*"))


def gathered(source, folder, names=SOLVER):
    folder.mkdir(exist_ok=True)
    for name in names:
        (folder / library(source, name).name).symlink_to(library(source, name))
    return folder


def all_from(report, folder):
    return len(report["files"]) == len(SOLVER) and all(
        Path(file).is_relative_to(folder) for file in report["files"]
    )


@pytest.mark.parametrize("release", [OLD_12, OLD_13, NEW_13])
def test_installed_wheels_are_loaded_and_identified(load, unpacked, release):
    report = load(unpacked[release])
    assert report["version"] == releases.components(release)["cusolver"]
    assert report["release"] == report["mapped_release"] == release
    assert set(report["sources"].values()) == {"NVIDIA wheels"}
    assert all_from(report, unpacked[release])
    _, version, distribution, path = next(row for row in report["mapped"] if row[0] == "cublas")
    assert version == releases.components(release)["cublas"]
    assert distribution.startswith("nvidia-cublas")
    assert unpacked[release] / path == library(unpacked[release], "cublas")


def test_the_library_path_does_not_shadow_the_wheels(load, unpacked):
    report = load(unpacked[OLD_13], LD_LIBRARY_PATH=unpacked[NEW_13] / "nvidia/cu13/lib")
    assert all_from(report, unpacked[OLD_13])


def test_cupys_major_decides_between_two_installed(load, unpacked, tmp_path):
    (tmp_path / "cupy_cuda12x-14.0.0.dist-info").mkdir()
    assert load(unpacked[NEW_13], unpacked[OLD_12], tmp_path)["release"] == OLD_12


@pytest.mark.parametrize("form", ["unpacked", "file", "flat", "one folder per wheel", "library folder"])
def test_the_variable_outranks_installed_wheels(load, unpacked, tmp_path, form):
    chosen = unpacked[OLD_12]
    if form == "one folder per wheel":
        for component in (chosen / "nvidia").glob("*/lib"):
            (tmp_path / component.parent.name / "nvidia").mkdir(parents=True)
            (tmp_path / component.parent.name / "nvidia" / component.parent.name).symlink_to(component.parent)
    value = {
        "unpacked": lambda: chosen,
        "file": lambda: library(chosen, "cusolver"),
        "flat": lambda: gathered(chosen, tmp_path / "flat é"),
        "one folder per wheel": lambda: tmp_path,
        "library folder": lambda: library(chosen, "cusolver").parent,
    }[form]()
    report = load(unpacked[NEW_13], CHOL_CUSOLVER=value)
    assert report["release"] == OLD_12
    assert set(report["sources"].values()) == {"CHOL_CUSOLVER"}
    assert all_from(report, chosen)


def test_a_lone_cusolver_runs_on_the_installed_wheels_and_says_so(load, unpacked, tmp_path):
    report = load(unpacked[NEW_13], CHOL_CUSOLVER=gathered(unpacked[OLD_13], tmp_path, ["cusolver"]))
    assert report["release"] == OLD_13
    assert (report["sources"]["cusolver"], report["sources"]["cublas"]) == ("CHOL_CUSOLVER", "NVIDIA wheels")


def test_a_set_that_does_not_fit_is_explained(load, unpacked, tmp_path):
    error = load(unpacked[OLD_13], CHOL_CUSOLVER=gathered(unpacked[NEW_13], tmp_path, ["cusolver"]))["error"]
    assert "undefined symbol: cublas" in error
    assert f"cublas {releases.components(OLD_13)['cublas']}" in error


def test_a_bad_variable_never_falls_back(load, unpacked, tmp_path):
    both = gathered(
        unpacked[OLD_12], gathered(unpacked[OLD_13], tmp_path / "both", ["cusolver"]), ["cusolver"]
    )
    (tmp_path / "empty").mkdir()
    (tmp_path / "libcusolver.so.12").write_text("not a library")
    for value, problem in [
        (tmp_path / "absent", "does not exist"),
        (tmp_path / "empty", "holds no libcusolver.so.12 or libcusolver.so.11"),
        (both, "more than one cuSOLVER"),
        (library(unpacked[OLD_13], "cublas"), "is not named libcusolver"),
        (tmp_path / "libcusolver.so.12", "will not load"),
    ]:
        assert problem in load(unpacked[OLD_13], CHOL_CUSOLVER=value)["error"]


def test_with_nothing_installed_every_place_is_listed_with_the_fix(load):
    error = load()["error"]
    for expected in (
        "CHOL_CUSOLVER",
        "chol-cu13",
        "nvidia-cusolver",
        "cuda-pathfinder",
        'pip install "cupy-cuda',
    ):
        assert expected in error


def test_pathfinder_finds_a_system_toolkit(load, unpacked, new_environment, tmp_path):
    report = load(
        python=new_environment("cuda-pathfinder"), LD_LIBRARY_PATH=gathered(unpacked[OLD_13], tmp_path)
    )
    assert report["release"] == OLD_13
    assert report["sources"]["cusolver"].startswith("cuda-pathfinder")


def test_loading_imports_no_cupy(load, cupy_13):
    assert not load(python=cupy_13)["imported_cupy"]


def test_cupy_may_be_imported_first(load, cupy_13):
    report = load(python=cupy_13, before="import cupy")
    assert set(report["sources"].values()) == {"NVIDIA wheels"}


def test_a_copy_of_the_same_release_is_no_conflict(load, unpacked, tmp_path):
    copy = shutil.copy(library(unpacked[OLD_12], "nvJitLink"), tmp_path)
    report = load(before=f"import ctypes; ctypes.CDLL({copy!r})", CHOL_CUSOLVER=unpacked[OLD_12])
    assert copy in report["files"]


def test_an_idle_second_copy_is_not_taken_for_the_release_in_use(load, unpacked):
    after = f"import ctypes; ctypes.CDLL('{library(unpacked[OLD_13], 'cusolver')}')"
    report = load(after=after, CHOL_CUSOLVER=unpacked[NEW_13])
    assert str(library(unpacked[OLD_13], "cusolver")) in report["files"]
    assert report["mapped_release"] == NEW_13


def test_another_release_loaded_first_is_named_as_the_conflict(load, unpacked, cupy_13):
    error = load(python=cupy_13, before="import cupy", CHOL_CUSOLVER=unpacked[NEW_13])["error"]
    assert f"already loaded {cupy_13.parents[1]}" in error
    assert f"libcublasLt.so.13 ({releases.components(OLD_13)['cublas']})" in error
    assert "before importing CuPy" in error


def test_a_library_loaded_first_is_used_if_it_fits_and_named_if_not(load, unpacked):
    def over(installed, first):
        return load(
            unpacked[installed], before=f"import ctypes; ctypes.CDLL('{library(unpacked[first], 'cublas')}')"
        )

    assert over(OLD_13, NEW_13)["sources"]["cublas"] == "already loaded"
    assert str(library(unpacked[OLD_13], "cublas")) in over(NEW_13, OLD_13)["error"]


@pytest.mark.parametrize("before", ["", "import cupy"])
def test_cuda_12_loads_under_cupy_for_13_which_keeps_its_own_cublas(load, unpacked, cupy_13, before):
    after = "from cupy_backends.cuda.libs import cublas"
    report = load(python=cupy_13, before=before, after=after, CHOL_CUSOLVER=unpacked[OLD_12])
    assert report["release"] == report["mapped_release"] == OLD_12


def test_info_shows_each_library_and_how_it_was_found(child, unpacked):
    done = child("-m", "chol", "info", CHOL_CUSOLVER=unpacked[OLD_12])
    assert done.returncode == 0, done.stderr
    assert f"CUDA libraries (CUDA {OLD_12})" in done.stdout
    assert f"via CHOL_CUSOLVER: {library(unpacked[OLD_12], 'cusolver')}" in done.stdout
    assert "no GPU path: " in done.stdout


def test_info_can_require_a_gpu(child):
    done = child("-m", "chol", "info", "--json", "--require-gpu")
    report = json.loads(done.stdout)
    assert done.returncode == 3
    assert report["blas"]
    assert report["why_no_gpu"]
    assert "cuSOLVER was not found" in report["load_error"]


STAND_IN_DRIVER = r"""
#include <stdlib.h>
#include <string.h>
int cuInit(int flags) { return atoi(getenv("STATUS")); }
int cuGetErrorName(int status, const char **name) { *name = "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH"; return 0; }
int cuDriverGetVersion(int *version) { *version = atoi(getenv("VERSION")); return 0; }
int cuDeviceGetCount(int *count) { *count = 1; return 0; }
int cuDeviceGet(int *device, int index) { *device = index; return 0; }
int cuDeviceGetName(char *name, int size, int device) { strcpy(name, "Stand-in"); return 0; }
int cuDeviceTotalMem_v2(size_t *bytes, int device) { *bytes = 8ul << 30; return 0; }
int cuDeviceGetAttribute(int *value, int which, int device) { *value = which == 75 ? 9 : 0; return 0; }
"""


@pytest.mark.parametrize(
    ("status", "version", "with_cupy", "expected"),
    [
        (100, 13000, True, "sees no GPU"),
        (803, 13000, True, "failed in cuInit with CUDA_ERROR_SYSTEM_DRIVER_MISMATCH"),
        (0, 12040, False, 'CuPy is not installed. Run: python -m pip install "cupy-cuda12x'),
        (0, 12040, True, "CUDA 13 needs driver 580 or later"),
        (
            0,
            13000,
            True,
            "0: Stand-in, compute capability 9.0, 8 GiB; driver CUDA 13.0, for CUDA up to 13.0\n",
        ),
    ],
)
def test_info_words_each_answer_of_a_driver(child, workshop, cupy_13, status, version, with_cupy, expected):
    """A stand-in shows only the wording. test_driver.py holds the query to a real driver."""
    folder = workshop.library("libcuda.so.1", code=STAND_IN_DRIVER).parent
    where = {"python": cupy_13} if with_cupy else {}
    done = child("-m", "chol", "info", LD_LIBRARY_PATH=folder, STATUS=status, VERSION=version, **where)
    assert expected in done.stdout
    assert ("no GPU path" in done.stdout) != expected.endswith("\n")
