"""`doctor` in real environments. Its advice is carried out, and the real linker says whether it worked."""

import json
import os
import re
import sys
import sysconfig

import pytest

from chol_wheels import releases

pytestmark = pytest.mark.network

CUSPARSE_12 = ["nvidia-cusparse-cu12==12.5.10.65", "nvidia-nvjitlink-cu12==12.9.86"]


def site(python):
    return next(python.parents[1].glob("lib/python*/site-packages"))


@pytest.fixture
def doctor(chol_wheels):
    return lambda python: chol_wheels("doctor", "--python", python, "--json")


@pytest.fixture
def follow(run):
    path = f"{sysconfig.get_path('scripts')}:{os.environ['PATH']}"
    return lambda finding: run("sh", "-c", finding["fix"], PATH=path)


@pytest.fixture
def load_error(run):
    def load(python, name):
        file = next(site(python).glob(f"nvidia/*/lib/lib{name}.so.*"))
        return run(python, "-c", f"import ctypes; ctypes.CDLL('{file}')", check=False).stderr

    return load


@pytest.mark.parametrize(
    ("installed", "library", "culprit", "symbol"),
    [
        (
            ["nvidia-cusolver-cu12==11.7.5.82", "nvidia-cublas-cu12==12.6.4.1", *CUSPARSE_12],
            "cusolver",
            "nvidia-cublas-cu12",
            "cublasSetEnvironmentMode",
        ),
        (
            ["nvidia-cusparse-cu12==12.5.10.65", "nvidia-nvjitlink-cu12==12.6.77"],
            "cusparse",
            "nvidia-nvjitlink-cu12",
            "__nvJitLinkGetErrorLogSize_12_9",
        ),
    ],
    ids=["old cuBLAS", "old nvJitLink"],
)
def test_a_library_too_old_for_another_is_named_and_mended(
    new_environment, doctor, follow, load_error, installed, library, culprit, symbol
):
    python = new_environment(*installed)
    assert "undefined symbol" in load_error(python, library)
    answer = doctor(python)
    assert (answer.code, answer.kinds()) == (1, ["missing-symbol"])
    assert {each["package"] for each in answer.json["findings"]} == {culprit}
    follow(next(each for each in answer.json["findings"] if symbol in each["symbols"]))
    assert load_error(python, library) == ""
    assert doctor(python).json["findings"] == []


def test_the_advice_respects_another_packages_pin(new_environment, workshop, doctor, follow, load_error):
    pin = "nvidia-nvjitlink-cu12==12.4.99"
    python = new_environment(workshop.wheel({}, requires=[pin]), CUSPARSE_12[0])
    follow(doctor(python).json["findings"][0])
    assert load_error(python, "cusparse") == ""
    assert doctor(python).json["packages"]["nvidia-nvjitlink-cu12"] == "12.4.99"


def test_a_package_built_on_a_newer_release_is_mended(new_environment, workshop, doctor, follow, run):
    symbol = "__nvJitLinkCreate_12_9"
    stub = workshop.library("libnvJitLink.so.12", defines=[symbol])
    core = workshop.library("core.so", links=[stub], calls=[symbol], rpath="$ORIGIN/../nvidia/nvjitlink/lib")
    wheel = workshop.wheel({"demo/core.so": core}, requires=["nvidia-nvjitlink-cu12"])
    python = new_environment(wheel, "nvidia-nvjitlink-cu12==12.4.99")
    (finding,) = doctor(python).json["findings"]
    assert finding["message"].startswith(f"core.so of demo 1.0 needs {symbol}")
    follow(finding)
    run(python, "-c", f"import ctypes; ctypes.CDLL('{site(python)}/demo/core.so')")


def test_a_shadow_is_an_error_only_if_it_is_another_release(new_environment, doctor, load_error, monkeypatch):
    python = new_environment(*CUSPARSE_12)
    same, other = (
        site(new_environment(f"nvidia-nvjitlink-cu12=={v}")) / "nvidia/nvjitlink/lib"
        for v in ("12.9.86", "12.6.77")
    )
    monkeypatch.setenv("LD_LIBRARY_PATH", str(same))
    assert doctor(python).json["findings"] == []

    monkeypatch.setenv("LD_LIBRARY_PATH", str(other))
    assert "undefined symbol" in load_error(python, "cusparse")
    report = doctor(python).json
    (finding,) = report["findings"]
    assert (finding["kind"], finding["severity"]) == ("shadowed", "error")
    assert finding["fix"] == f"Take {other} out of LD_LIBRARY_PATH."
    assert "__nvJitLinkGetErrorLogSize_12_9" in finding["symbols"]
    shadow = next(each for each in report["libraries"] if each["version"] == "12.6.77")
    assert "nvidia-cusparse-cu12 by LD_LIBRARY_PATH" in shadow["routes"]


def test_of_two_majors_the_one_that_nothing_needs_goes(new_environment, workshop, doctor, follow):
    user = workshop.wheel({"demo/core.so": workshop.library("core.so")}, requires=CUSPARSE_12)
    python = new_environment(user, *releases.requirements("13.0.0"))
    answer = doctor(python)
    assert answer.kinds() == ["mixed-majors"]
    assert "Both ship libcusparse.so.12" in answer.json["findings"][0]["message"]
    follow(answer.json["findings"][0])
    mended = doctor(python).json
    assert mended["findings"] == []
    assert "nvidia-cusparse-cu12" in mended["packages"]


@pytest.mark.parametrize("loss", ["file", "wheel"])
def test_a_lost_library_is_put_back(new_environment, doctor, follow, load_error, loss):
    python = new_environment(*(CUSPARSE_12 if loss == "file" else ["--no-deps", CUSPARSE_12[0]]))
    (site(python) / "nvidia/nvjitlink/lib/libnvJitLink.so.12").unlink(missing_ok=True)
    (finding,) = doctor(python).json["findings"]
    assert (finding["kind"], finding["package"]) == ("unresolved", "nvidia-nvjitlink-cu12")
    follow(finding)
    assert load_error(python, "cusparse") == ""


@pytest.fixture(scope="module")
def runtime(workshop):
    """A stand-in for the CUDA 12 runtime's wheel."""
    library = workshop.library("libcudart.so.12", defines=["cudaMalloc"])
    return workshop.wheel(
        {"nvidia/cuda_runtime/lib/libcudart.so.12": library}, name="nvidia_cuda_runtime_cu12"
    )


@pytest.mark.parametrize(
    ("link", "requires", "severity", "fix"),
    [
        ("libcudart.so.12", "nvidia-cuda-runtime-cu12", "warning", "cuda_runtime/lib on LD_LIBRARY_PATH"),
        ("libcurand.so.10", "nvidia-cuda-runtime-cu12", "warning", "nvidia-curand-cu12"),
        ("libcufft.so.12", "cuda-toolkit[cufft]==13.*", "error", "cuda-toolkit[cufft]==13.*"),
    ],
)
def test_a_package_that_finds_no_library_is_named(
    new_environment, workshop, doctor, runtime, monkeypatch, link, requires, severity, fix
):
    monkeypatch.setattr("chol_wheels.doctor.environment.system_libraries", dict)
    wheel = workshop.wheel({"demo/core.so": workshop.library("core.so", links=[link])}, requires=[requires])
    (finding,) = doctor(new_environment("--no-deps", wheel, runtime)).json["findings"]
    assert (finding["kind"], finding["severity"]) == ("unresolved", severity)
    assert fix in finding["fix"]


def test_shadows_are_judged_as_the_linker_treats_them(
    new_environment, workshop, doctor, runtime, monkeypatch
):
    rpath = "$ORIGIN/../nvidia/cuda_runtime/lib"
    core = workshop.library("core.so", links=["libcudart.so.12"], rpath=rpath)
    wheel = workshop.wheel({"demo/core.so": core}, requires=["nvidia-cuda-runtime-cu12"])
    python = new_environment("--no-deps", wheel, runtime)
    shadow = workshop.library("libcudart.so.12")
    with monkeypatch.context() as patch:
        patch.setenv("LD_PRELOAD", str(shadow))  # it wins even over an RPATH
        (finding,) = doctor(python).json["findings"]
    assert (finding["severity"], finding["fix"]) == ("error", f"Take {shadow} out of LD_PRELOAD.")

    monkeypatch.setenv("LD_LIBRARY_PATH", str(shadow.parent))
    content = shadow.read_bytes()
    shadow.write_bytes(content[:18] + b"\x15\x00" + content[20:])  # built for PowerPC, so passed over
    assert doctor(python).json["findings"] == []
    shadow.write_bytes(b"")
    assert doctor(python).kinds() == ["shadowed"]


def test_unreadable_metadata_hides_no_other_package(new_environment, doctor, runtime):
    python = new_environment(runtime)
    (site(python) / "old-1.dist-info").mkdir()
    (site(python) / "old-1.dist-info/METADATA").write_bytes(b"Name: old\nAuthor: Andr\xe9\n")
    assert doctor(python).json["packages"] == {"nvidia-cuda-runtime-cu12": "1.0"}


def test_the_text_holds_what_a_maintainer_asks_for(new_environment, chol_wheels):
    python = new_environment(*CUSPARSE_12)
    answer = chol_wheels("doctor", "--python", python.parents[1])
    assert answer.code == 0
    for expected in (
        str(python),
        "nvidia-cusparse-cu12 12.5.10.65",
        "found for nvidia-cusparse-cu12 by RUNPATH",
    ):
        assert expected in answer.out


def test_an_environment_with_no_nvidia_wheels_is_no_pass(new_environment, doctor):
    assert doctor(new_environment()).code == 5


@pytest.mark.parametrize("python", ["/no/such/python", "/bin/true", "/etc"])
def test_what_is_not_python_is_refused(doctor, python):
    answer = doctor(python)
    assert answer.code == 2
    assert "Python interpreter" in answer.err


@pytest.fixture
def take_out(monkeypatch):
    """Follow advice of the form "Take A and B out of LD_PRELOAD, and C out of LD_LIBRARY_PATH."."""

    def follow(finding):
        for entries, variable in re.findall(r"(?:Take|, and) (.+?) out of (LD_\w+)", finding["fix"]):
            left = [each for each in os.environ[variable].split(":") if each not in entries.split(" and ")]
            monkeypatch.setenv(variable, ":".join(left))

    return follow


@pytest.fixture
def nccl(workshop):
    """Stand-ins for NCCL's wheels, and a package that needs the newer one."""

    def wheel(major, defines):
        library = workshop.library("libnccl.so.2", defines=defines)
        return workshop.wheel({"nvidia/nccl/lib/libnccl.so.2": library}, name=f"nvidia_nccl_cu{major}")

    rpath = "$ORIGIN/../nvidia/nccl/lib"
    core = workshop.library("core.so", links=["libnccl.so.2"], calls=["ncclCommSplit"], rpath=rpath)
    user = workshop.wheel({"demo/core.so": core}, requires=["nvidia-nccl-cu12"])
    return wheel(11, ["ncclSend"]), wheel(12, ["ncclSend", "ncclCommSplit"]), user


def test_the_wheel_that_overwrote_a_file_is_the_one_named(
    new_environment, uv_install, doctor, follow, run, nccl, monkeypatch
):
    old, new, user = nccl
    python = new_environment(new, user)
    uv_install(old, python=python)
    load = python, "-c", f"import ctypes; ctypes.CDLL('{site(python)}/demo/core.so')"
    assert "undefined symbol" in run(*load, check=False).stderr
    report = doctor(python).json
    (finding,) = report["findings"]
    assert (finding["kind"], finding["package"]) == ("overwritten", "nvidia-nccl-cu11")
    assert finding["symbols"] == ["ncclCommSplit"]
    assert [each["distribution"] for each in report["libraries"] if "nccl" in each["library"]] == [
        "nvidia-nccl-cu11"
    ]
    monkeypatch.setenv("UV_FIND_LINKS", str(new.parent))
    follow(finding)
    run(*load)
    assert doctor(python).json["findings"] == []


def test_a_file_changed_by_hand_is_reinstalled(new_environment, workshop, doctor, follow, nccl, monkeypatch):
    _, new, user = nccl
    python = new_environment(new, user)
    file = site(python) / "nvidia/nccl/lib/libnccl.so.2"
    file.unlink()  # it is a link into uv's cache
    workshop.library(file.name, into=file.parent)
    monkeypatch.setenv("UV_FIND_LINKS", str(new.parent))
    follow(*doctor(python).json["findings"])
    assert doctor(python).json["findings"] == []


@pytest.mark.parametrize("entry", ["libnccl.so.2", "libwrapper.so"])
def test_what_ld_preload_names_bare_or_brings_in_is_found(
    new_environment, workshop, doctor, run, nccl, take_out, monkeypatch, entry
):
    python = new_environment(*nccl[1:])
    old = [workshop.library("libnccl.so.2", defines=[name]) for name in ("ncclSend", "ncclRecv")]
    workshop.library("libwrapper.so", links=[old[0]], into=old[0].parent)
    monkeypatch.setenv("LD_LIBRARY_PATH", ":".join(str(each.parent) for each in old))
    monkeypatch.setenv("LD_PRELOAD", entry)
    load = python, "-c", f"import ctypes; ctypes.CDLL('{site(python)}/demo/core.so')"
    assert "undefined symbol" in run(*load, check=False).stderr
    answer = doctor(python)
    assert (answer.code, answer.kinds()) == (1, ["shadowed"])
    take_out(*answer.json["findings"])
    run(*load)
    assert doctor(python).json["findings"] == []


@pytest.mark.parametrize(
    ("source", "said"),
    [("int cuInit(int flags) { return 34; }", "is a stub"), ("int other;", "is not NVIDIA's driver")],
)
def test_a_false_driver_is_named(
    new_environment, workshop, run, runtime, take_out, monkeypatch, source, said
):
    command = sys.executable, "-m", "chol_wheels", "doctor", "--python", new_environment(runtime)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(workshop.library("libcuda.so.1", code=source).parent))
    done = run(*command, "--json", check=False)
    (finding,) = json.loads(done.stdout)["findings"]
    assert (done.returncode, said in finding["message"]) == (1, True)
    take_out(finding)
    run(*command)


def test_libraries_newer_than_the_driver_are_named(new_environment, chol_wheels, runtime):
    python = new_environment(runtime)
    assert chol_wheels("doctor", "--python", python, "--driver=11.8", "--json").kinds() == ["driver"]
    assert chol_wheels("doctor", "--python", python, "--driver=12.0").code == 0


def test_an_undeclared_library_is_added_at_a_version_that_fits(
    new_environment, workshop, doctor, follow, run
):
    rpath = "$ORIGIN/../nvidia/cusparse/lib:$ORIGIN/../nvidia/nvjitlink/lib"
    core = workshop.library("core.so", links=["libcusparse.so.12"], rpath=rpath)
    python = new_environment(
        workshop.wheel({"demo/core.so": core}, requires=["nvidia-nvjitlink-cu12==12.4.99"])
    )
    follow(*doctor(python).json["findings"])
    run(python, "-c", f"import ctypes; ctypes.CDLL('{site(python)}/demo/core.so')")
    assert doctor(python).json["packages"]["nvidia-nvjitlink-cu12"] == "12.4.99"


def test_a_module_that_its_package_does_not_preload_for_is_named(
    new_environment, workshop, doctor, run, nccl
):
    preload = b"from cuda.pathfinder import load_nvidia_dynamic_lib\nload_nvidia_dynamic_lib('nccl')\n"
    files = {"demo/__init__.py": b"", "demo/careful/__init__.py": preload}
    for folder, name in (("demo/careful", "served"), ("demo", "forgotten")):
        files[f"{folder}/{name}.abi3.so"] = workshop.extension(name, links=["libnccl.so.2"])
    python = new_environment(nccl[1], workshop.wheel(files, requires=["nvidia-nccl-cu12", "cuda-pathfinder"]))
    run(python, "-c", "import demo.careful.served")
    assert "libnccl.so.2: cannot open" in run(python, "-c", "import demo.forgotten", check=False).stderr
    (finding,) = doctor(python).json["findings"]
    assert ("forgotten" in finding["message"], "more of its binaries" in finding["message"]) == (True, False)
    run(python, "-c", "import demo.forgotten", LD_LIBRARY_PATH=finding["fix"].split()[1])
