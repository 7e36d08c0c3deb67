"""`repair`, with the real auditwheel and patchelf."""

import platform
import re
import sys
import zipfile
from pathlib import Path

import pytest

from chol_wheels import archive
from chol_wheels.symbols import gaps

CUSOLVER = "libcusolver.so.11"
PIN = "cuda-toolkit[cublas,cudart,cusolver,cusparse,nvjitlink]>=12.4,<13"
SOLVER = "cuda-toolkit[cublas,cusolver,cusparse,nvjitlink]"


@pytest.fixture(scope="module")
def built(workshop):
    """A wheel as a build leaves it: absolute RUNPATHs, no requirements, and a library to copy in."""
    helper = workshop.library("libhelper.so.1", defines=["help"], links=["libcudart.so.12"])
    cusolver = workshop.library(CUSOLVER, defines=["cusolverDnCreate"])
    runpath = f"{helper.parent}:{cusolver.parent}:$ORIGIN/../../torch/lib"
    deep = workshop.library("deep.so", links=[cusolver, helper], calls=["help"], runpath=runpath)
    top = workshop.library("top.so", links=[cusolver, "libcuda.so.1"], runpath=str(cusolver.parent))
    return workshop.wheel({"demo/sub/deep.so": deep, "top.so": top}, requires=["numpy"])


@pytest.fixture
def repair(chol_wheels, tmp_path):
    def call(wheel, *options, into="out"):
        answer = chol_wheels("repair", wheel, "--cuda=12", "-w", tmp_path / into, "--json", *options)
        assert answer.code == 0, answer.err
        return archive.unpack(Path(answer.json["wheel"]), tmp_path / f"{into}-unpacked")

    return call


def test_a_repaired_wheel_passes_the_audit_and_the_input_is_untouched(chol_wheels, repair, built):
    before = built.read_bytes()
    assert chol_wheels("audit", built, "--json").kinds() == ["undeclared", "unresolved"]
    wheel = repair(built)
    assert built.read_bytes() == before
    assert chol_wheels("audit", wheel.path, "--json").json["findings"] == []
    assert "manylinux" in wheel.path.name

    deep, top = wheel.binaries["demo/sub/deep.so"], wheel.binaries["top.so"]
    (copied,) = wheel.binaries.keys() - {"demo/sub/deep.so", "top.so"}
    assert copied.startswith("demo.libs/libhelper-")
    assert {"$ORIGIN/../../nvidia/cusolver/lib", "$ORIGIN/../../torch/lib"} <= set(deep.rpath)
    assert "$ORIGIN/nvidia/cusolver/lib" in top.rpath
    assert wheel.binaries[copied].rpath == ("$ORIGIN/../nvidia/cuda_runtime/lib",)
    headers, description = wheel.metadata.read_text().split("\n\n", 1)
    assert headers.endswith(f"Requires-Dist: numpy\nRequires-Dist: {PIN}")
    assert description == "A démo.\n\nRequires-Dist: prose\n"


def test_repairing_again_changes_nothing(repair, built):
    once = repair(built)
    twice = repair(once.path, into="again")
    assert (twice.path.name, twice.path.read_bytes()) == (once.path.name, once.path.read_bytes())


def test_the_linker_takes_a_repaired_wheel_past_a_shadow(repair, workshop, run, tmp_path):
    cublas = workshop.library("libcublas.so.12")
    wheel = repair(workshop.wheel({"demo/core.so": workshop.library("core.so", links=[cublas])}))
    folder = wheel.folder / "nvidia/cublas/lib"
    wanted = workshop.library("libcublasLt.so.12", into=folder)
    workshop.library("libcublas.so.12", links=[wanted], runpath="$ORIGIN", into=folder)
    shadow = workshop.library("libcublasLt.so.12")
    probe = (
        f"import ctypes; ctypes.CDLL('{wheel.folder}/demo/core.so'); print(open('/proc/self/maps').read())"
    )
    maps = run(sys.executable, "-c", probe, LD_LIBRARY_PATH=shadow.parent).stdout
    assert str(wanted) in maps
    assert str(shadow) not in maps


def test_libraries_in_platlib_are_reached_and_not_copied_in_again(repair, workshop, run):
    outside, own = workshop.library("liboutside.so.1"), workshop.library("libown.so.1")
    core = workshop.library("core.so", links=[outside, own], rpath=f"{outside.parent}:{own.parent}")
    wheel = repair(workshop.wheel({"demo-1.0.data/platlib/demo/core.so": core, "demo/lib/libown.so.1": own}))
    assert [member for member in wheel.binaries if "libown" in member] == ["demo/lib/libown.so.1"]
    run(sys.executable, "-c", f"import ctypes; ctypes.CDLL('{wheel.folder}/demo/core.so')")


def test_options_reach_auditwheel_and_requirements_can_be_kept(repair, workshop):
    core = workshop.library("core.so", links=[CUSOLVER, "libtorch.so"])
    tag = f"manylinux_2_28_{platform.machine()}"
    options = ["--exclude=libtorch*", f"--plat={tag}", "--only-plat", "--keep-requirements"]
    wheel = repair(workshop.wheel({"demo/core.so": core}), *options)
    assert wheel.path.name == f"demo-1.0-py3-none-{tag}.whl"
    assert "libtorch.so" in wheel.binaries["demo/core.so"].needed
    assert wheel.requirements == ()


def test_a_narrower_pin_is_left_alone(repair, workshop):
    core = workshop.library("core.so", links=["libcufft.so.11", "libnccl.so.2"])
    wheel = repair(workshop.wheel({"demo/core.so": core}, requires=["cuda-toolkit[cufft]==12.8.1"]))
    assert list(map(str, wheel.requirements)) == ["cuda-toolkit[cufft]==12.8.1", "nvidia-nccl-cu12==2.*"]


def test_a_library_that_links_no_libc_is_repaired(chol_wheels, repair, workshop):
    core = workshop.library("core.so", links=[CUSOLVER], flags=["-nostdlib"])
    assert chol_wheels("audit", repair(workshop.wheel({"demo/core.so": core})).path).code == 0


def test_executables_stay_executable(repair, workshop):
    built = workshop.wheel({"demo/core.so": workshop.library("core.so", links=[CUSOLVER])})
    with zipfile.ZipFile(built, "a") as file:
        script = zipfile.ZipInfo("demo/tool.sh")
        script.external_attr = 0o100755 << 16
        file.writestr(script, "#!/bin/sh\n")
    with zipfile.ZipFile(repair(built).path) as file:
        assert file.getinfo("demo/tool.sh").external_attr >> 16 == 0o100755


@pytest.mark.parametrize(
    ("member", "links", "requires", "said"),
    [
        ("demo/core.so", ["libcusolver.so.12"], [], "Pass --cuda 13"),
        ("demo/core.so", [CUSOLVER], ["nvidia-cublas"], "it requires nvidia-cublas, of CUDA 13"),
        ("demo/core.so", [CUSOLVER], ["nvidia-cublas-cu12", "nvidia-cufft"], "nvidia-cufft, of CUDA 13"),
        ("demo/core.so", [CUSOLVER], ["nvidia-cublas-cu12==12.1.3.1"], "would not install"),
        ("demo/core.so", ["libabsent.so.1"], [], '"libabsent.so.1" could not be located'),
        ("demo/libcudart.so.12", [], [], "a copy of an NVIDIA library"),
        ("demo-1.0.data/scripts/tool", [CUSOLVER], [], "outside site-packages"),
    ],
)
def test_what_cannot_be_repaired_is_refused(chol_wheels, workshop, tmp_path, member, links, requires, said):
    wheel = workshop.wheel({member: workshop.library("core.so", links=links)}, requires=requires)
    answer = chol_wheels("repair", wheel, "--cuda=12", "-w", tmp_path)
    assert answer.code == 2
    assert said in answer.err
    assert not list(tmp_path.iterdir())


def test_the_input_is_never_replaced(chol_wheels, repair, built):
    wheel = repair(built).path
    answer = chol_wheels("repair", wheel, "--cuda=12", "-w", wheel.parent)
    assert answer.code == 2
    assert "would replace" in answer.err


def calling(workshop, soname, symbol, **options):
    stub = workshop.library(soname, defines=[symbol])
    return workshop.wheel(
        {"demo/core.so": workshop.library("core.so", links=[stub], calls=[symbol])}, **options
    )


def requirements(wheel):
    return re.findall(r"Requires-Dist: (.*)", wheel.metadata.read_text().split("\n\n")[0])


@pytest.mark.parametrize(
    ("soname", "symbol", "requires", "added"),
    [
        (CUSOLVER, "cusolverDnXgeev", [], [f"{SOLVER}>=12.6.2,<13"]),
        (CUSOLVER, "cusolverDnXgeev", [f"{SOLVER}>=12.4,<13"], [f"{SOLVER}>=12.6.2,<13"]),
        (CUSOLVER, "cusolverDnXgeev", [f"{SOLVER}==12.8.*"], []),
        ("libnccl.so.2", "ncclCommSplit", ["nvidia-nccl-cu12"], ["nvidia-nccl-cu12>=2.18.1,<3"]),
        ("libcublas.so.12", "cublasCreate_v2", ["nvidia-cublas-cu12==12.5.3.2"], []),
    ],
)
def test_floors_are_those_that_the_symbols_need(repair, workshop, soname, symbol, requires, added):
    assert requirements(repair(calling(workshop, soname, symbol, requires=requires))) == [*requires, *added]


def test_bounds_leave_the_toolkit_free_and_need_no_more(repair, workshop):
    wheel = repair(calling(workshop, CUSOLVER, "cusolverDnXgeev"), "--bounds")
    assert "nvidia-cusolver-cu12>=11.7.1.2,<12" in requirements(wheel)
    assert "cuda-toolkit" not in wheel.metadata.read_text()
    assert repair(wheel.path, into="again").path.read_bytes() == wheel.path.read_bytes()


def test_a_pin_that_shuts_out_the_wheels_own_is_refused_with_a_way_out(
    chol_wheels, repair, workshop, tmp_path
):
    built = calling(workshop, CUSOLVER, "cusolverDnCreate", requires=["nvidia-cublas-cu12==12.5.3.2"])
    answer = chol_wheels("repair", built, "--cuda=12", "-w", tmp_path)
    assert (answer.code, "pass --bounds" in answer.err) == (2, True)
    assert gaps.check(repair(built, "--bounds").requirements) == []


@pytest.mark.parametrize(
    ("symbol", "options", "fix"),
    [
        ("cusolverDnXgeev", ["--keep-requirements"], f"Require {SOLVER}>=12.6.2,<13."),
        ("cusolverDnOfTheFuture", [], "Require the release that it was built against."),
    ],
)
def test_a_floor_that_stays_too_low_is_told(chol_wheels, workshop, tmp_path, symbol, options, fix):
    built = calling(workshop, CUSOLVER, symbol, requires=[f"{SOLVER}>=12.4,<13"])
    (finding,) = chol_wheels("repair", built, "--cuda=12", "-w", tmp_path, "--json", *options).json[
        "findings"
    ]
    assert finding["symbols"] == [symbol]
    assert finding["fix"].startswith(fix)


@pytest.mark.parametrize(
    ("requires", "markers"),
    [
        (['nvidia-cusolver-cu12; extra == "gpu"'], ['; extra == "gpu"']),
        (
            ["nvidia-cusolver-cu12; extra == 'a' or extra == 'b'", 'nvidia-cusolver; extra == "cu13"'],
            ['; extra == "a"', '; extra == "b"'],
        ),
        (['nvidia-cuda-nvrtc-cu12; extra == "test"'], [""]),
    ],
)
def test_what_is_behind_an_extra_stays_behind_it(repair, workshop, requires, markers):
    wheel = repair(calling(workshop, CUSOLVER, "cusolverDnCreate", requires=requires))
    assert requirements(wheel) == [*requires, *(f"{SOLVER}>=12.4,<13{marker}" for marker in markers)]


def test_a_retired_name_is_replaced(chol_wheels, workshop, tmp_path):
    requires = ["nvidia-cusparse-cu13>=0.0.1", 'NVIDIA_cuda_cupti_cu13;\n extra == "x"', "nvidia-nccl-cu13"]
    built = calling(workshop, "libcusparse.so.12", "cusparseCreate", requires=requires)
    answer = chol_wheels("repair", built, "--cuda=13", "-w", tmp_path, "--json")
    written = requirements(archive.unpack(Path(answer.json["wheel"]), tmp_path / "unpacked"))
    assert written[:3] == ["nvidia-cusparse", 'nvidia-cuda-cupti; extra == "x"', "nvidia-nccl-cu13"]
    assert chol_wheels("audit", answer.json["wheel"]).code == 0
