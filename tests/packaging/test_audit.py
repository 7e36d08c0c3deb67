"""`audit` on wheels that are each broken in one way, and on archives that it must refuse."""

import platform
import struct
import sys
import zipfile

import pytest

PIN = "cuda-toolkit[cublas]==13.*"
RPATH = "$ORIGIN/../nvidia/cu13/lib"
LT = "libcublasLt.so.13"
CUDNN = {"links": ["libcudnn.so.9"], "rpath": "$ORIGIN/../nvidia/cudnn/lib"}


@pytest.fixture
def audit(chol_wheels, workshop):
    """Audit a wheel that is sound unless an argument breaks it."""

    def call(*options, links=(LT,), requires=(PIN,), member="demo/core.so", files=None, **paths):
        core = workshop.library("core.so", links=links, **(paths or {"rpath": RPATH}))
        wheel = workshop.wheel({member: core, **(files or {})}, requires=requires)
        return chol_wheels("audit", wheel, "--json", *options)

    return call


@pytest.mark.parametrize(
    "sound",
    [
        {},
        {"links": [LT, "libcuda.so.1", "libnvidia-ml.so.1", "libstdc++.so.6"]},
        {"requires": ["nvidia-cublas==13.*"]},
        {"requires": ["NVIDIA_cusolver"]},
        {"links": ["libcusparse.so.12", "libnvJitLink.so.13"], "requires": ["nvidia-cusparse"]},
        {"requires": ["nvidia-cudnn-cu13>=9.14"]},
        {**CUDNN, "links": ["libcudnn.so.8"], "requires": ["nvidia-cudnn-cu12>=8.9,<9"]},
        {
            "links": ["libcufft.so.10"],
            "requires": ["nvidia-cufft-cu11"],
            "rpath": "$ORIGIN/../nvidia/cufft/lib",
        },
        {"requires": ["cuda-toolkit[all]==13.9.1"]},
        {"requires": [f"{PIN}; sys_platform == 'linux'", "nvidia-cublas-cu12; os_name == 'nt'"]},
        {"member": "demo-1.0.data/platlib/demo/core.so"},
        {"rpath": "$ORIGIN/../demo/../nvidia/cu13/lib"},
        {"requires": ["cuda-toolkit[cublas]>13.0.1,<13.1", "nvidia-cublas>13.0.2.14,<13.1.1"]},
        {"member": "core.so", "rpath": "${ORIGIN}/nvidia/cu13/lib"},
        {
            "links": ["libcudnn.so.9", "libcudnn_ops.so.9"],
            "requires": ["nvidia-cudnn-cu12==9.*"],
            "rpath": "$ORIGIN/../nvidia/cudnn/lib",
        },
    ],
    ids=str,
)
def test_a_sound_wheel_passes(audit, sound):
    answer = audit(**sound)
    assert (answer.code, answer.json["findings"]) == (0, [])


@pytest.mark.parametrize(
    ("fault", "kinds", "said"),
    [
        ({"rpath": "$ORIGIN/../../nvidia/cu13/lib"}, ["unresolved"], f"Add {RPATH} to its RPATH"),
        ({"rpath": "$ORIGIN/../nvidia/cublas/lib"}, ["unresolved"], "no search path leads there"),
        ({"member": "demo/deeper/core.so"}, ["unresolved"], "Add $ORIGIN/../../nvidia/cu13/lib"),
        ({"requires": []}, ["undeclared"], f"Require {PIN}"),
        (
            {"requires": ["cuda-toolkit[cufft]==13.*"]},
            ["undeclared"],
            f"{LT}, which no requirement installs",
        ),
        ({"requires": [f"{PIN}; extra == 'gpu'"]}, ["undeclared"], "--extra"),
        ({"requires": [f"{PIN}; sys_platform == 'win32'"]}, ["undeclared"], f"Require {PIN}"),
        ({"links": [LT, "libother.so.1"]}, ["unresolved"], "libother.so.1, which is neither in these"),
        ({"links": ["libcublasLt.so.11"]}, ["undeclared"], "Require nvidia-cublas-cu11"),
        ({"links": ["libcublasLt.so.10"]}, ["unresolved"], "pins for CUDA 12 and 13 do not cover"),
        ({"rpath": "$ORIGIN/build/../../nvidia/cu13/lib"}, ["unresolved"], f"Add {RPATH} to its RPATH"),
        ({"requires": [PIN, "cuda-toolkit<13"]}, ["unsatisfiable"], "cuda-toolkit<13"),
        ({"requires": ["cuda-toolkit[cublas]==13.2.*", "nvidia-cublas<13.1"]}, ["unsatisfiable"], "<13.1"),
        ({"links": [LT, "libcufile.so.0"]}, ["undeclared"], "Require nvidia-cufile."),
        (
            {
                "links": [LT, "libcusparseLt.so.0"],
                "requires": [PIN, "nvidia-cusparselt-cu13"],
                "rpath": "$ORIGIN",
            },
            ["unresolved"],
            "will be in nvidia/cusparselt/lib, but no search path leads there",
        ),
        ({"requires": [PIN, "nvidia-cusparse-cu13"]}, ["retired"], "Require nvidia-cusparse in its place"),
        ({**CUDNN, "links": ["libcudnn.so.8"], "requires": ["nvidia-cudnn-cu12"]}, ["undeclared"], "==8.*"),
        (
            {**CUDNN, "requires": ["nvidia-cudnn-cu12==8.9.*"]},
            ["undeclared", "unresolved"],
            "==9.* in place of",
        ),
        ({"requires": ["cuda-toolkit[cublas]"]}, ["mixed-majors"], "nvidia-cublas-cu12"),
        ({"requires": ["cuda-toolkit[cublas]==12.*"]}, ["mixed-majors", "undeclared"], f"links {LT}"),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_a_broken_wheel_fails_for_its_own_reason(audit, fault, kinds, said):
    answer = audit(**fault)
    assert (answer.code, answer.kinds()) == (1, kinds)
    assert said in " ".join(each["message"] + each["fix"] for each in answer.json["findings"])


@pytest.mark.parametrize(
    ("hazard", "kind", "said"),
    [
        ({"rpath": f"{RPATH}:/home/ci/build"}, "absolute-path", "/home/ci/build"),
        ({"rpath": f"{RPATH}:lib"}, "absolute-path", "in lib."),
        ({"rpath": f"{RPATH}:$ORIGIN/{'../' * 9}usr/lib"}, "absolute-path", "../usr/lib"),
        ({"runpath": RPATH}, "shadowable", "by RUNPATH"),
        ({"requires": [PIN, "nvidia-cufft-cu12"]}, "mixed-majors", "nvidia-cufft-cu12"),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_a_hazard_in_a_wheel_that_loads_fails_only_a_strict_audit(audit, hazard, kind, said):
    answer = audit(**hazard)
    assert (answer.code, answer.json["verdict"], answer.kinds("warning")) == (0, "passed", [kind])
    assert said in answer.json["findings"][0]["message"]
    assert audit("--strict", **hazard).code == 1


def test_the_json_keeps_its_fields(audit):
    report = audit(requires=[]).json
    assert report["format"] == 1
    assert {"wheels", "requirements", "edges", "proposal"} <= report.keys()
    assert report["binaries"] == 1
    assert {"kind", "package", "message", "fix", "severity", "symbols"} <= report["findings"][0].keys()


def test_a_wheel_with_no_nvidia_library_passes_and_says_so_but_has_no_range(chol_wheels, workshop):
    wheel = workshop.wheel({"demo/core.so": workshop.library("core.so")})
    answer = chol_wheels("audit", wheel)
    assert answer.code == 0
    assert "Examined 1 binary.\n  No NVIDIA library is linked" in answer.out
    ranged = chol_wheels("audit", wheel, "--range")
    assert ranged.code == 5
    assert "--range had nothing to check" in ranged.err
    assert "Passed" not in ranged.out


def test_a_library_that_is_only_named_like_nvidias_is_the_wheels_own(audit, workshop):
    own = workshop.library("libcudnn.so", defines=["demo_convolve"])
    answer = audit(links=[own], files={"demo/libcudnn.so": own}, rpath="$ORIGIN")
    assert (answer.code, answer.json["findings"]) == (0, [])


@pytest.mark.parametrize(
    ("member", "soname"),
    [
        ("demo.libs/libcudart-0f3a9b1c.so.13.0.96", "libcudart-0f3a9b1c.so.13.0.96"),
        ("demo/renamed.bin", "libcudart.so.13"),
        ("demo/libcuda.so", "libcuda.so"),
    ],
)
def test_a_vendored_library_is_found_under_any_name(audit, workshop, member, soname):
    severity = "error" if soname == "libcuda.so" else "warning"
    assert audit(files={member: workshop.library(soname)}).kinds(severity) == ["vendored"]


def test_a_copy_of_an_nvidia_library_outside_the_table_is_a_warning(audit, workshop):
    answer = audit(files={"demo.libs/libcufile-0f3a9b1c.so.0": workshop.library("libcufile.so.0")})
    assert (answer.code, answer.kinds("warning")) == (0, ["vendored"])


def test_a_declared_library_outside_the_table_is_unchecked_until_its_wheel_is_given(chol_wheels, workshop):
    cufile = workshop.library("libcufile.so.0")
    core = workshop.library("core.so", links=[cufile], rpath=RPATH)
    wheel = workshop.wheel({"demo/core.so": core}, requires=["cuda-toolkit[cufile]==13.*"])
    alone = chol_wheels("audit", wheel, "--json")
    assert (alone.code, alone.kinds("warning")) == (0, ["unresolved"])
    plugin = workshop.library("libcufile_rdma.so.1", links=["libmlx5.so.1"])
    files = {f"nvidia/cu13/lib/{each.name}": each for each in (cufile, plugin)}
    assert (
        chol_wheels("audit", wheel, workshop.wheel(files, name="nvidia_cufile"), "--json").json["findings"]
        == []
    )


def test_a_missing_tool_is_not_blamed_on_the_wheel(audit, monkeypatch):
    monkeypatch.setitem(sys.modules, "elftools", None)
    answer = audit()
    assert answer.code == 3
    assert "needs pyelftools" in answer.err


def test_options_say_what_else_is_there(audit):
    assert audit("--extra=gpu", requires=[f"{PIN}; extra == 'gpu'"]).code == 0
    assert audit("--allow=libtorch*.so", links=[LT, "libtorch_cpu.so"]).code == 0


def test_leaving_a_library_to_nvidias_runpath_is_a_warning(audit):
    answer = audit(links=["libcublas.so.13"])
    assert (answer.code, answer.kinds("warning")) == (0, ["shadowable"])


def test_a_family_is_judged_as_it_installs(chol_wheels, workshop):
    backend = workshop.library("libback.so", links=[LT], rpath="$ORIGIN/../../nvidia/cu13/lib")
    front = workshop.wheel(
        {"demo/core.so": workshop.library("core.so", links=[backend], rpath="$ORIGIN/lib")}
    )
    back = workshop.wheel({"demo/lib/libback.so": backend}, name="demo_cuda", requires=[PIN])
    assert chol_wheels("audit", front, back).code == 0
    assert chol_wheels("audit", front, "--json").kinds() == ["unresolved"]
    assert chol_wheels("audit", front, front).code == 2


@pytest.mark.parametrize(("tag", "errors"), [("rpath", []), ("runpath", ["unresolved"])])
def test_only_an_rpath_is_inherited(audit, workshop, tag, errors):
    inner = workshop.library("libinner.so", links=[LT])
    assert (
        audit(links=[inner], files={"demo/libinner.so": inner}, **{tag: f"$ORIGIN:{RPATH}"}).kinds() == errors
    )


@pytest.mark.parametrize("name", ["inner.abi3.so", "inner.so"])
def test_an_extension_module_must_load_alone(audit, workshop, name):
    inner = workshop.library(name, defines=["PyInit_inner"], links=[LT])
    answer = audit(links=[inner], files={f"demo/{name}": inner}, rpath=f"$ORIGIN:{RPATH}")
    assert answer.kinds() == ["unresolved"]


def test_extras_that_the_wheels_ask_for_are_in_force(chol_wheels, workshop):
    core = workshop.library("core.so", links=[LT], rpath=RPATH)
    requires = [f"{PIN}; extra == 'gpu'", "demo[gpu]; extra == 'all'"]
    back = workshop.wheel({"demo/core.so": core}, requires=requires)
    front = workshop.wheel({}, name="front", requires=["Demo[all]"], tag="py3-none-any")
    assert [chol_wheels("audit", back, *more).code for more in ([], ["--extra=all"], [front])] == [1, 0, 0]


@pytest.mark.parametrize(
    ("python", "tag", "code"),
    [("python3.12", "cp312-cp312", 0), ("python3.12", "py3-none", 1), ("python3", "cp312-cp312", 1)],
)
def test_a_script_reaches_site_packages_only_for_a_known_python(chol_wheels, workshop, python, tag, code):
    tool = workshop.library(
        "tool", links=[LT], rpath=f"$ORIGIN/../lib/{python}/site-packages/nvidia/cu13/lib"
    )
    files = {"demo-1.0.data/scripts/tool": tool}
    wheel = workshop.wheel(files, requires=[PIN], tag=f"{tag}-linux_{platform.machine()}")
    assert chol_wheels("audit", wheel).code == code


def test_a_wheel_tagged_for_another_architecture_is_refused(chol_wheels, workshop):
    other = "aarch64" if platform.machine() == "x86_64" else "x86_64"
    wheel = workshop.wheel({"demo/core.so": workshop.library("core.so")}, tag=f"py3-none-linux_{other}")
    assert f"is tagged for {other}" in chol_wheels("audit", wheel).err


def test_no_code_of_the_wheel_runs(audit, tmp_path):
    code = (
        f'#include <stdio.h>\n__attribute__((constructor)) void f(void) {{ fopen("{tmp_path}/ran", "w"); }}'
    )
    assert audit(rpath=RPATH, code=code).code == 0
    assert not (tmp_path / "ran").exists()


def test_a_file_missing_from_record_is_an_error(chol_wheels, workshop):
    wheel = workshop.wheel({"demo/core.so": workshop.library("core.so")})
    with zipfile.ZipFile(wheel, "a") as archive:
        archive.writestr("demo/\x1b[2Jlate.py", "")
    answer = chol_wheels("audit", wheel)
    assert answer.code == 1
    assert r"error [record] demo: RECORD does not match demo/\x1b[2Jlate.py." in answer.out


def test_a_wheel_with_no_binary_is_no_pass(chol_wheels, workshop):
    assert chol_wheels("audit", workshop.wheel({"demo.py": b""}, tag="py3-none-any")).code == 5


def truncate(wheel):
    wheel.write_bytes(wheel.read_bytes()[:-200])


def corrupt(wheel):
    content = bytearray(wheel.read_bytes())
    content[200:208] = bytes(8)
    wheel.write_bytes(content)


def inflate(wheel):
    content = bytearray(wheel.read_bytes())
    struct.pack_into("<I", content, content.index(b"PK\x01\x02") + 24, 2**32 - 2)
    wheel.write_bytes(content)


def adding(name, content=b""):
    def add(wheel):
        with zipfile.ZipFile(wheel, "a") as archive:
            archive.writestr(name, content)

    return add


@pytest.mark.parametrize("command", ["audit", "repair"])
@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (truncate, "is damaged"),
        (corrupt, "is damaged"),
        (inflate, "would unpack from"),
        (adding("../../../escaped"), "escapes it"),
        (adding("/escaped"), "escapes it"),
        (adding("demo\\..\\..\\escaped"), "escapes it"),
        (adding("demo/core.so/below"), "is damaged"),
        (adding("demo/" + "n" * 300), "no file system can hold"),
        (adding("other-1.0.dist-info/METADATA"), "2 .dist-info folders"),
        (adding("demo/cut.so", b"\x7fELF\x02\x01\x01"), "cut.so is a damaged ELF file"),
        (lambda wheel: wheel.unlink(), "does not exist"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_archive_is_refused(chol_wheels, workshop, tmp_path, command, damage, said):
    wheel = workshop.wheel({"demo/core.so": workshop.library("core.so")})
    damage(wheel)
    options = ["--cuda=13", "-w", tmp_path / "out"] if command == "repair" else []
    answer = chol_wheels(command, wheel, *options)
    assert (answer.code, answer.out) == (2, "")
    assert said in answer.err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("tag", ["py3-none-win32", f"py3-none-musllinux_1_2_{platform.machine()}"])
def test_other_platforms_are_refused(chol_wheels, workshop, tag):
    assert "not for Linux with glibc" in chol_wheels("audit", workshop.wheel({}, tag=tag)).err
