"""The project's own distributions: built as for a release, and installed in fresh environments."""

import ctypes
import importlib.util
import json
import os
import platform
import re
import shutil
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement

import chol
from chol.cuda import cusolver, driver, pins
from chol_wheels import archive, releases

pytestmark = [pytest.mark.network, pytest.mark.usefixtures("cached_bytecode")]

OLDEST = {12: "12.4.0", 13: "13.0.0"}
PACKAGES = ("chol", "conformance/chol_conformance", "packaging/chol_wheels")
LIBRARIES = ("libcusolver.", "libcublas.", "libcublasLt.", "libcusparse.", "libnvJitLink.")


@pytest.fixture(scope="module")
def source(project, tmp_path_factory, run):
    """The working tree as a repository of its own, so that building leaves nothing in the checkout."""
    copy = tmp_path_factory.mktemp("source")
    for name in ("chol", "conformance", "packaging"):
        shutil.copytree(
            project / name, copy / name, ignore=shutil.ignore_patterns("__pycache__", "*.egg-info", "*.so")
        )
    for name in ("pyproject.toml", "setup.py", "MANIFEST.in", "README.md", ".gitignore"):
        shutil.copy(project / name, copy)
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false")
    for command in (["init"], ["add", "."], [*identity, "commit", "--no-verify", "--message=Snapshot"]):
        run("git", *command, cwd=copy)
    return copy


@pytest.fixture(scope="module")
def dist(source, tmp_path_factory, run):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, source / "packaging/native/distributions.py", "build", "-o", folder)
    return folder


def wheel(dist, name):
    return next(dist.glob(f"{name}-*.whl"))


def test_the_build_makes_four_distributions(dist):
    version, tag = chol.__version__, f"py3-none-manylinux_2_28_{platform.machine()}"
    own = wheel(dist, "chol").name
    assert own.startswith(f"chol-{version}-cp311-abi3-manylinux")
    assert min(int(minor) for minor in re.findall(r"manylinux_2_(\d+)", own)) <= 28
    assert sorted(path.name for path in dist.iterdir()) == [
        own,
        f"chol-{version}.tar.gz",
        f"chol_cu12-{version}-{tag}.whl",
        f"chol_cu13-{version}-{tag}.whl",
    ]
    with tarfile.open(dist / f"chol-{version}.tar.gz") as sdist:
        assert f"chol-{version}/packaging/native/link.c" in sdist.getnames()


def test_the_wheel_holds_every_file_of_the_three_packages_and_the_extension(source, dist):
    expected = {"chol/_native/extension.abi3.so"} | {
        file.relative_to((source / package).parent).as_posix()
        for package in PACKAGES
        for file in (source / package).rglob("*")
        if file.is_file() and "__pycache__" not in file.parts
    }
    with zipfile.ZipFile(wheel(dist, "chol")) as file:
        assert {name for name in file.namelist() if not re.search(r"\.dist-info/|/$", name)} == expected


@pytest.fixture(scope="module")
def other_python(tmp_path_factory, uv_install, run):
    """An environment with no chol in it, of another version of Python if this machine has one."""
    found = [shutil.which(f"python3.{minor}") for minor in range(20, 10, -1) if minor != sys.version_info[1]]
    working = (each for each in found if each and not run(each, "-c", "import venv", check=False).returncode)
    folder = tmp_path_factory.mktemp("other")
    run(next(working, sys.executable), "-m", "venv", "--without-pip", folder)
    uv_install("numpy", "scipy", python=folder / "bin/python")
    return folder / "bin/python"


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_commands_work_outside_the_checkout(
    new_environment, other_python, source, dist, run, tmp_path, monkeypatch, origin
):
    monkeypatch.setenv("CXXFLAGS", "-Og")  # half the time to compile; the wheel is the optimized build
    scripts = new_environment(wheel(dist, "chol") if origin == "wheel" else f"git+{source.as_uri()}").parent

    def command(name, *arguments):
        return run(scripts / name, *arguments, cwd=tmp_path, PYTHONPATH="").stdout

    info = command("chol", "info")
    assert "no GPU path" in info
    assert "loaded; method 'simd'" in info
    assert "cuda-toolkit[" in command("chol-wheels", "pins", "--cuda=13")
    command("chol-conformance", "run", "--shard=1/8", "-o", "results")
    assert {".html", ".json"} <= {file.suffix for file in (tmp_path / "results").rglob("*")}
    for target in ("chol", "chol-simd"):  # one at a time, so that a target which ran nothing fails
        command("chol-conformance", "run", "--shard=1/16", "--target", target, "--python", other_python)
    lacking = run(scripts / "chol-wheels", "doctor", check=False, PYTHONPATH="")
    assert lacking.returncode == 3
    assert 'pip install "pyelftools"' in lacking.stderr


def test_an_install_with_no_compiler_works_and_says_what_it_lacks(
    new_environment, dist, run, tmp_path, monkeypatch
):
    for name in ("CC", "CXX"):
        monkeypatch.setenv(name, os.fspath(tmp_path / "no-such-compiler"))
    monkeypatch.delenv("CHOL_STRICT_BUILD", raising=False)
    scripts = new_environment(next(dist.glob("*.tar.gz"))).parent

    def command(name, *arguments, check=True):
        return run(scripts / name, *arguments, check=check, cwd=tmp_path, PYTHONPATH="")

    assert "installed without its C++ extension. Install g++" in command("chol", "info").stdout
    methods = command("python", "-c", "import chol; print(*chol.METHODS['cpu'])").stdout
    assert methods.split() == ["lapack", "vectorized"]
    refused = command("python", "-c", "import chol; chol.cholesky([[4]], method='simd')", check=False)
    assert "there is no method 'simd': chol was installed without" in refused.stderr
    command("chol-conformance", "run", "--shard=1/8", "--target=chol")


def test_no_wheel_is_made_without_the_extension(source, run, tmp_path):
    script, missing = source / "packaging/native/distributions.py", tmp_path / "no-such-compiler"
    variables = {"CC": missing, "CXX": missing, "CHOL_STRICT_BUILD": ""}
    done = run(sys.executable, script, "build", "-o", tmp_path / "dist", check=False, **variables)
    assert (done.returncode, (tmp_path / "dist").exists()) == (1, False)
    assert "extension did not compile" in done.stderr


@pytest.mark.parametrize("major", OLDEST)
def test_a_binary_wheel_requires_what_the_table_says(dist, tmp_path, major):
    wanted = [f"chol=={chol.__version__}", *pins.for_major(major).solver_requirements()]
    assert archive.unpack(wheel(dist, f"chol_cu{major}"), tmp_path).requirements == tuple(
        map(Requirement, wanted)
    )


@pytest.mark.parametrize("major", OLDEST)
def test_a_binary_wheel_passes_the_audit_at_both_ends_of_its_range(chol_wheels, dist, major):
    answer = chol_wheels("audit", wheel(dist, "chol"), wheel(dist, f"chol_cu{major}"), "--range", "--json")
    assert (answer.code, answer.json["findings"]) == (0, [])
    checked = {version for edge in answer.json["edges"] for version in edge["versions"].values()}
    oldest, newest = (releases.components(release) for release in (OLDEST[major], str(major)))
    assert {oldest["cusolver"], newest["cusolver"]} < checked


@pytest.mark.parametrize("major", OLDEST)
def test_a_binary_wheel_maps_its_own_libraries_past_another_release(
    new_environment, uv_install, chol_wheels, dist, run, tmp_path, major
):
    python = new_environment(wheel(dist, "chol"), wheel(dist, f"chol_cu{major}"))
    environment = python.parents[1]
    uv_install("--target", tmp_path, *releases.requirements(OLDEST[major]))
    shadow = ":".join(map(str, tmp_path.glob("nvidia/*/lib")))

    def output(*arguments):
        return run(python, *arguments, cwd=environment, LD_LIBRARY_PATH=shadow, PYTHONPATH="").stdout

    def mapped(code):
        maps = output("-c", f"import ctypes; {code}; print(open('/proc/self/maps').read())")
        files = {Path(line.split(maxsplit=5)[-1]) for line in maps.splitlines() if line}
        return [file for file in files if file.name.startswith(LIBRARIES)]

    # Left to itself, NVIDIA's library does take the shadow, so the shadow is a real threat.
    soname = pins.for_major(major).components["cusolver"].sonames[0]
    assert any(file.is_relative_to(tmp_path) for file in mapped(f"ctypes.CDLL('{soname}')"))

    link = next(environment.glob(f"lib/*/site-packages/chol_cu{major}/*.so"))
    for code in ("import chol.cuda; chol.cuda.load(); import cupy", f"ctypes.CDLL('{link}')"):
        files = mapped(code)
        assert len(files) == len(LIBRARIES)
        assert all(file.is_relative_to(environment) for file in files)

    info = json.loads(output("-m", "chol", "info", "--json"))
    assert {library["source"] for library in info["libraries"]} == {f"chol-cu{major}"}
    assert info["link"] == str(link)
    lookup = "import chol.cuda; print(chol.cuda.load().cusolver.cusolverDnXpotrf is not None)"
    assert output("-c", lookup) == "True\n"
    # Some releases of CuPy have a module that they preload nothing for, which doctor rightly warns of.
    answer = chol_wheels("doctor", "--python", python, "--json")
    assert answer.code == 0
    assert {each["package"] for each in answer.json["findings"]} <= {pins.for_major(major).cupy_distribution}


@pytest.fixture
def compile_check(project, headers, run, tmp_path):
    """Compile link.c against the bindings as they are now, and return the compiler's complaints."""
    spec = importlib.util.spec_from_file_location(
        "distributions", project / "packaging/native/distributions.py"
    )
    distributions = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(distributions)

    def check(edit=str):
        distributions.stage(13, tmp_path)
        (tmp_path / "binding.inc").write_text(edit((tmp_path / "binding.inc").read_text()))
        done = run("cc", "-std=c11", "-fsyntax-only", "-isystem", headers, tmp_path / "link.c", check=False)
        return done.stderr if done.returncode else None

    return check


def test_the_bindings_agree_with_the_headers(compile_check):
    assert compile_check() is None


@pytest.mark.parametrize(
    ("name", "position", "wrong"),
    [
        ("cusolverDnXpotrf", 3, [ctypes.c_int]),  # n is 64 bits wide
        ("cusolverDnSpotrf", 2, [ctypes.c_int64]),  # and here 32
        ("cusolverDnSpotrf", 3, [ctypes.c_int64]),  # a pointer
        ("cusolverDnXpotrf_bufferSize", 8, [ctypes.POINTER(ctypes.c_int)]),  # a size_t is written there
        ("cusolverDnZpotrfBatched", 6, []),
        ("cusolverDnSetStream", 1, [ctypes.c_void_p, ctypes.c_int]),
    ],
)
def test_a_wrong_prototype_does_not_compile(compile_check, monkeypatch, name, position, wrong):
    types = cusolver.PROTOTYPES[name]
    monkeypatch.setitem(cusolver.PROTOTYPES, name, (*types[:position], *wrong, *types[position + 1 :]))
    assert name in compile_check()


@pytest.mark.parametrize(
    ("name", "wrong"),
    [
        ("cuDeviceTotalMem_v2", (ctypes.POINTER(ctypes.c_int), ctypes.c_int)),  # a size_t is written there
        ("cuInit", (ctypes.c_int64,)),
        ("cuGraphRetainUserObject", (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint)),
    ],
)
def test_a_wrong_prototype_of_the_driver_does_not_compile(compile_check, monkeypatch, name, wrong):
    monkeypatch.setitem(driver.PROTOTYPES, name, wrong)
    assert name in compile_check()


def test_a_wrong_enum_value_does_not_compile(compile_check):
    complaint = compile_check(lambda text: text.replace("(CUDA_C_32F, 4)", "(CUDA_C_32F, 2)"))
    assert "CUDA_C_32F differs" in complaint


@pytest.mark.parametrize(
    ("package", "python"), [(".", "cp311"), ("packaging/cu12", "cp312"), ("packaging/cu13", "cp312")]
)
def test_cibuildwheel_selects_one_build_for_each_architecture(project, run, package, python):
    options = ("--platform=linux", "--archs=x86_64,aarch64", "--print-build-identifiers")
    selected = run(sys.executable, "-m", "cibuildwheel", *options, package, cwd=project).stdout
    assert selected.split() == [f"{python}-manylinux_x86_64", f"{python}-manylinux_aarch64"]
