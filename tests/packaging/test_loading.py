"""The ways in which wheels load NVIDIA's libraries: what reading says, held to what the real loader does.

The index here is a folder of small wheels that are named and laid out as NVIDIA's are.
"""

import json
import platform
import re
import shutil

import pytest

from chol_wheels import tools

LT, BLAS = "libcublasLt.so.13", "libcublas.so.13"
CUBLAS = "nvidia-cublas>=13.1"
RPATH = "$ORIGIN/../nvidia/cu13/lib"
IMPORT = "from . import core\n"
PRELOAD = """
import ctypes, pathlib
def preload():
    ctypes.CDLL(pathlib.Path(__file__).parents[1] / "nvidia/cu13/lib" / "libcublasLt.so.13")
"""
CONFIGURED = """
import ctypes, importlib.metadata, json, pathlib
for package, name in json.loads((pathlib.Path(__file__).parent / "preload.json").read_text()):
    ctypes.CDLL(next(f for f in importlib.metadata.files(package) if f.name == name).locate())
"""
LAZY = """
import importlib
from cuda import pathfinder
def __getattr__(name):
    if name in ("cublasLt", "curand"):
        pathfinder.load_nvidia_dynamic_lib(name)
    if name in ("cublasLt", "curand", "core"):
        return importlib.import_module(f"demo.{name}")
    raise AttributeError(name)
"""
PATHFINDER = """
import ctypes, pathlib, types
def load_nvidia_dynamic_lib(name):
    (file,) = pathlib.Path(__file__).parents[1].glob(f"nvidia/*/lib/lib{name}.so.*")
    ctypes.CDLL(file)
    return types.SimpleNamespace(abs_path=file)
"""
OPENS = f'#include <dlfcn.h>\nvoid *blas(void) {{ return dlopen("{LT}", RTLD_NOW); }}'
AT_START = "void *blas(void) __attribute__((constructor));\n"
LOOKS_UP = '#include <dlfcn.h>\nvoid *f(void *h) { return dlsym(h, "cublasLtCreate"); }'


@pytest.fixture(scope="module")
def index(workshop, tmp_path_factory):
    folder = tmp_path_factory.mktemp("index")
    (folder / "empty").mkdir()

    def cublas(version, major, *defines):
        lt = workshop.library(f"libcublasLt.so.{major}", defines=["cublasLtCreate", *defines])
        blas = workshop.library(f"libcublas.so.{major}", links=[lt], runpath="$ORIGIN")
        name, home = ("nvidia_cublas", "cu13") if major == 13 else ("nvidia_cublas_cu12", "cublas")
        files = {f"nvidia/{home}/lib/{each.name}": each for each in (lt, blas)}
        return workshop.wheel(files, name=name, version=version)

    def pure(name, files=None, **options):
        files = {member: text.encode() for member, text in (files or {}).items()}
        return workshop.wheel(files, name=name, tag="py3-none-any", **options)

    torch = f"{PRELOAD}\npreload()\nctypes.CDLL(pathlib.Path(__file__).parent / 'lib/libc10.so')"
    for wheel in (
        cublas("13.0.0.19", 13),
        cublas("13.1.0.3", 13, "cublasLtEmulationDescInit_internal"),
        cublas("12.9.1.4", 12),
        pure("cuda_toolkit", version="13.0.2", requires=["nvidia-cublas==13.1.0.3; extra == 'cublas'"]),
        pure("cuda_pathfinder", {"cuda/pathfinder.py": PATHFINDER}),
        pure("carrier", requires=[CUBLAS]),
        pure("bystander"),
        workshop.wheel(
            {"nvidia/cu13/lib/libcurand.so.10": workshop.library("libcurand.so.10")},
            name="nvidia_curand",
            version="10.4.0.35",
        ),
        workshop.wheel(
            {"torch/__init__.py": torch.encode(), "torch/lib/libc10.so": workshop.library("libc10.so")},
            name="torch",
            requires=[CUBLAS],
        ),
        workshop.wheel(
            {"tensorrt_libs/libnvinfer.so.10": workshop.library("libnvinfer.so.10")},
            name="tensorrt_cu13_libs",
        ),
    ):
        shutil.copy(wheel, folder)
    return folder


@pytest.fixture(autouse=True)
def only_that_index(index, monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", (index / "empty").as_uri())
    monkeypatch.setenv("UV_FIND_LINKS", str(index))
    monkeypatch.setenv("UV_CACHE_DIR", str(index / "cache"))


@pytest.fixture
def wheel(workshop):
    """A package whose `core` links cuBLASLt. `more` maps members to text, or to how to build a binary."""

    def build(init=IMPORT, requires=(CUBLAS,), more=None, **core):
        files = {"demo/__init__.py": init.encode()}
        for member, how in {"core.abi3.so": {"links": [LT], **core}, **(more or {})}.items():
            if isinstance(how, str):
                files[f"demo/{member}"] = how.encode()
            elif member.endswith(".abi3.so"):
                files[f"demo/{member}"] = workshop.extension(member.partition(".")[0], **how)
            else:
                files[f"demo/{member}"] = workshop.library(member, **how)
        return workshop.wheel(files, requires=requires)

    return build


def verdicts(answer):
    assert answer.out, answer.err
    return answer.json["static_verdict"], answer.json["load"]["verdict"]


LOADS, FAILS = ("passed", "passed"), ("failed", "failed")
WITH_PATHFINDER = [CUBLAS, "nvidia-curand", "cuda-pathfinder"]
BACK_ENDS = {
    "libdemo_cuda12.so": {"links": ["libcublasLt.so.12"]},
    "libdemo_cuda13.so": {"links": [LT], "rpath": RPATH},
    "libdemo_rocm7.so": {"links": ["libhipblas.so.3"]},
}
WAYS = {
    "by its RPATH": ({"rpath": RPATH}, LOADS),
    "with no way there": ({}, FAILS),
    "required by nothing, whatever this machine has": ({"requires": ["bystander"], "rpath": RPATH}, FAILS),
    "required by a requirement": ({"requires": ["carrier"], "rpath": RPATH}, LOADS),
    "preloaded": (
        {"init": f"from .load import preload as p\np()\n{IMPORT}", "more": {"load.py": PRELOAD}},
        LOADS,
    ),
    "preloaded in part": ({"init": f"{PRELOAD}\npreload(), 'cublas'\n{IMPORT}", "links": [LT, BLAS]}, FAILS),
    "preloaded by the one module that imports it": (
        {"init": "", "more": {"api.py": f"{PRELOAD}\npreload()\nfrom demo.core import __name__"}},
        LOADS,
    ),
    "preloaded by a module that is imported by name": (
        {"init": f"__import__('demo.load').load.preload()\n{IMPORT}", "more": {"load.py": PRELOAD}},
        ("cannot tell", "passed"),
    ),
    "preloaded by another extension module": (
        {
            "init": f"from . import first\n{IMPORT}",
            "more": {"first.abi3.so": {"code": AT_START + OPENS, "rpath": RPATH}},
        },
        ("cannot tell", "passed"),
    ),
    "preloaded too late": ({"init": f"{PRELOAD}\n{IMPORT}preload()"}, FAILS),
    "preloaded on Windows alone": (
        {"init": f"{PRELOAD}\nimport os\nif os.name == 'nt': preload()\n{IMPORT}"},
        ("cannot tell", "failed"),
    ),
    "preloaded with the library that links it, as a data file says": (
        {"init": CONFIGURED + IMPORT, "more": {"preload.json": json.dumps([["nvidia-cublas", BLAS]])}},
        LOADS,
    ),
    "preloaded by a bare name": (
        {"init": f"import ctypes\nctypes.CDLL('{LT}')\n{IMPORT}"},
        ("cannot tell", "failed"),
    ),
    "preloaded under a computed name": (
        {"init": PRELOAD.replace(f'"{LT}"', f'"{LT[::-1]}"[::-1]') + f"preload()\n{IMPORT}"},
        ("cannot tell", "passed"),
    ),
    "preloaded by torch": (
        {"init": f"import torch\n{IMPORT}", "requires": ["torch"], "links": [LT, "libc10.so"]},
        LOADS,
    ),
    "through pathfinder, on access": (
        {
            "init": LAZY,
            "requires": WITH_PATHFINDER,
            "links": [],
            "more": {"cublasLt.abi3.so": {"links": [LT]}},
        },
        LOADS,
    ),
    "through pathfinder, but for another module": (
        {
            "init": LAZY + "from demo import curand",
            "requires": WITH_PATHFINDER,
            "more": {"curand.abi3.so": {"links": ["libcurand.so.10"]}, "cublasLt.abi3.so": {"links": [LT]}},
        },
        ("cannot tell", "failed"),
    ),
    "opened by name": ({"links": [], "code": OPENS, "rpath": RPATH}, LOADS),
    "opened by name, and not required": ({"links": [], "code": OPENS, "requires": []}, ("cannot tell",) * 2),
    "one binary for each back end": ({"links": [], "more": BACK_ENDS}, LOADS),
    "with the driver": ({"links": [LT, "libcuda.so.1"], "calls": ["cuMemAlloc_v2"], "rpath": RPATH}, LOADS),
    "with a driver that Python opens": (
        {"init": "import ctypes; ctypes.CDLL('libcuda.so.1').cuInit(0)", "rpath": RPATH},
        LOADS,
    ),
    "with an executable stack": ({"rpath": RPATH, "flags": ["-Wl,-z,execstack"]}, FAILS),
    "marked nodlopen": ({"rpath": RPATH, "flags": ["-Wl,-z,nodlopen"]}, FAILS),
    "with a symbol that nothing defines": ({"rpath": RPATH, "calls": ["forgotten"]}, FAILS),
    "with a link stored as text": (
        {"links": ["libown.so.1"], "rpath": "$ORIGIN", "more": {"libown.so.1": "libown.so.1.2"}},
        FAILS,
    ),
    "with too much static thread-local storage": (
        {
            "rpath": RPATH,
            "code": "__thread char big[65536]; char *f(void) { return big; }",
            "flags": ["-ftls-model=initial-exec"],
        },
        ("cannot tell", "failed"),
    ),
}


@pytest.mark.parametrize("way", WAYS)
def test_reading_never_contradicts_the_loader(chol_wheels, wheel, way):
    how, expected = WAYS[way]
    answer = chol_wheels("audit", wheel(**how), "--load", "--json")
    assert verdicts(answer) == expected, answer.json["findings"]
    assert answer.code == (expected[1] == "failed")


def test_a_floor_that_is_too_low_fails_in_the_oldest_install_alone(chol_wheels, wheel, workshop):
    symbol = "cublasLtEmulationDescInit_internal"
    newer = workshop.library(LT, defines=[symbol])
    built = wheel(requires=["nvidia-cublas==13.*"], links=[newer], calls=[symbol], rpath=RPATH)
    answer = chol_wheels("audit", built, "--load", "--json")
    assert verdicts(answer) == FAILS
    newest, oldest = answer.json["load"]["installs"]
    assert (newest["imported"], newest["libraries"]) == (["demo"], {LT: f"nvidia/cu13/lib/{LT}"})
    assert (oldest["imported"], oldest["versions"]) == ([], {"nvidia-cublas": "13.0.0.19"})
    (finding,) = answer.json["load"]["findings"]
    assert re.search(f"in the oldest install: .*undefined symbol: {symbol}", finding["message"])


def test_setup_runs_the_call_that_users_must_make(chol_wheels, wheel):
    built = wheel(init=PRELOAD)
    without = chol_wheels("audit", built, "--load", "--json")
    assert verdicts(without) == ("cannot tell", "failed")
    assert "--setup" in without.json["findings"][0]["fix"]
    answer = chol_wheels("audit", built, "--load", "--setup=import demo; demo.preload()", "--json")
    assert (answer.code, answer.json["verdict"], answer.json["findings"]) == (0, "passed", [])


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (["--setup=pass"], "pass --load too"),
        (["--load", "--setup=import"], "takes Python code"),
        (["--load", "--setup=demo.absent()"], "--setup failed: NameError"),
    ],
)
def test_bad_setup_code_is_not_blamed_on_the_wheel(chol_wheels, wheel, options, said):
    answer = chol_wheels("audit", wheel(rpath=RPATH), *options)
    assert answer.code == 2
    assert said in answer.err


@pytest.mark.parametrize(
    ("init", "verdict", "said"),
    [
        ("import os; os.abort()", "failed", "killed by SIGABRT"),
        ("import os; os._exit(0)", "failed", "exited"),
        ("import absent", "failed", "No module named 'absent'"),
        ("raise RuntimeError('no CUDA driver')", "cannot tell", "no CUDA driver"),
        ("import time; time.sleep(60)", "cannot tell", "had not finished"),
    ],
)
def test_an_import_that_ends_badly_is_reported(chol_wheels, wheel, monkeypatch, init, verdict, said):
    if "sleep" in init:
        monkeypatch.setattr("chol_wheels.trial.run.STEP_SECONDS", 1)
    load = chol_wheels("audit", wheel(init=init, requires=[], links=[]), "--load", "--json").json["load"]
    assert load["verdict"] == verdict
    assert said in load["findings"][0]["message"]


def test_a_wheel_that_cannot_be_installed_fails_the_load(chol_wheels, wheel):
    answer = chol_wheels("audit", wheel(requires=["nvidia-cublas>=13.1", "carrier>5"], rpath=RPATH), "--load")
    assert answer.code == 1
    assert "it does not install" in answer.out


def test_the_report_says_what_was_examined(chol_wheels, wheel):
    text = chol_wheels("audit", wheel(init=f"{PRELOAD}\npreload()\n{IMPORT}", more=BACK_ENDS)).out
    assert "Examined 2 binaries, and the code that loads libraries in demo/__init__.py." in text
    assert "Not judged: 1 for ROCm." in text
    assert f"{LT}: linked; from nvidia-cublas, found by" in text
    assert "a preload in demo/__init__.py" in text


def test_a_name_built_at_run_time_is_known_by_the_functions_looked_up(chol_wheels, wheel):
    built = wheel(links=[], code=LOOKS_UP, rpath=RPATH, requires=[f"{CUBLAS}; extra == 'gpu'"])
    (finding,) = chol_wheels("audit", built, "--json").json["findings"]
    assert finding["uncertain"]
    assert "--extra gpu" in finding["fix"]
    report = chol_wheels("audit", built, "--json", "--extra", "gpu").json
    assert (report["verdict"], report["examined"]["libraries"][0]["how"]) == ("passed", "opened at run time")


def test_a_path_that_python_works_out_for_a_binary_counts(chol_wheels, wheel):
    finder = f"def path(): return f'{{__file__}}/../../nvidia/cu13/lib/{BLAS}'"
    assert chol_wheels("audit", wheel(links=[], code=LOOKS_UP), "--json").json["verdict"] == "cannot tell"
    built = wheel(links=[], code=LOOKS_UP, more={"find.py": finder})
    assert verdicts(chol_wheels("audit", built, "--load", "--json")) == LOADS


def test_a_module_for_users_who_bring_pytorch_is_an_optional_feature(chol_wheels, wheel):
    built = wheel(rpath=RPATH, more={"bridge.abi3.so": {"calls": ["aoti_torch_dtype_float32"]}})
    answer = chol_wheels("audit", built, "--load", "--json")
    assert (verdicts(answer), answer.kinds("warning")) == (LOADS, ["missing-symbol"])


def test_a_plug_in_may_link_the_module_that_loads_it(chol_wheels, workshop):
    host = workshop.extension("libhost", flags=["-Wl,-soname,libhost.so"])
    files = {"demo/__init__.py": b"from . import libhost", "demo/libhost.so": host}
    files["demo/plugins/libplugin.so"] = workshop.library("libplugin.so", links=[host])
    assert verdicts(chol_wheels("audit", workshop.wheel(files), "--load", "--json")) == LOADS


def test_with_no_index_what_other_packages_install_cannot_be_told(chol_wheels, wheel, monkeypatch):
    monkeypatch.delenv("UV_FIND_LINKS")
    answer = chol_wheels("audit", wheel(requires=["carrier"], rpath=RPATH))
    assert answer.code == 0
    assert "Cannot tell: 0 errors, 1 warning" in answer.out


def test_python_that_does_not_parse_is_no_error(chol_wheels, wheel):
    built = wheel(init=f"import ctypes\nctypes.CDLL(name) $\n{'(' * 500}")
    assert chol_wheels("audit", built, "--json").json["verdict"] == "cannot tell"


@pytest.mark.parametrize(
    "how",
    [{}, {"links": [], "code": OPENS}, {"links": ["libnvinfer.so.10"]}],
    ids=["linked", "opened", "TensorRT"],
)
def test_advice_on_requirements_and_search_paths_works(chol_wheels, wheel, how):
    def fix(**changes):
        return " ".join(
            each["fix"] for each in chol_wheels("audit", wheel(**how, **changes), "--json").json["findings"]
        )

    requires = [re.search(r"Require (\S+?)[.,]\s", fix(requires=[]))[1]]
    rpath = re.search(r"Add (\S+) to its RPATH", fix(requires=requires))[1]
    assert (
        verdicts(chol_wheels("audit", wheel(**how, requires=requires, rpath=rpath), "--load", "--json"))
        == LOADS
    )


def test_advice_to_repair_works(chol_wheels, wheel, tmp_path):
    built = wheel(requires=[])
    options = re.search(r"`chol-wheels repair (.+?)`", chol_wheels("audit", built).out)[1].split()
    assert chol_wheels("repair", built, *options, "-w", tmp_path).code == 0
    assert verdicts(chol_wheels("audit", *tmp_path.glob("*.whl"), "--load", "--json")) == LOADS


def test_repair_is_not_advised_for_a_wheel_that_it_refuses(chol_wheels, wheel, tmp_path):
    built = wheel(requires=[], links=[], more=BACK_ENDS)
    assert chol_wheels("repair", built, "--cuda=13", "-w", tmp_path).code == 2
    answer = chol_wheels("audit", built)
    assert "[undeclared, cannot tell]" in answer.out
    assert "repair" not in answer.out


def test_another_vendors_library_is_not_to_be_copied_in(chol_wheels, wheel):
    built = wheel(links=["libhipblas.so.3"], requires=[])
    (finding,) = chol_wheels("audit", built, "--json").json["findings"]
    assert finding["fix"].startswith("Do not copy it in")
    assert chol_wheels("audit", built, *re.search(r"--allow \S+\d", finding["fix"])[0].split()).code == 0


def test_advice_to_audit_a_required_wheel_too_settles_it(chol_wheels, wheel, workshop):
    built = wheel(
        init=f"import librmm\nlibrmm.load()\n{IMPORT}", links=["librmm.so"], requires=["librmm-cu13"]
    )
    (finding,) = chol_wheels("audit", built, "--json").json["findings"]
    assert (finding["uncertain"], finding["fix"]) == (
        True,
        "Audit this together with the wheel of librmm-cu13.",
    )
    load = b"import ctypes, os\ndef load(): ctypes.CDLL(os.path.join(os.path.dirname(__file__), 'librmm.so'))"
    files = {"librmm/__init__.py": load, "librmm/librmm.so": workshop.library("librmm.so")}
    assert (
        verdicts(chol_wheels("audit", built, workshop.wheel(files, name="librmm_cu13"), "--load", "--json"))
        == LOADS
    )


def test_advice_on_an_executable_stack_works(chol_wheels, workshop, run):
    core = workshop.library("core.so", flags=["-Wl,-z,execstack"])
    advice = chol_wheels("audit", workshop.wheel({"demo/core.so": core})).out
    program, option = re.search(r"run `(.+?)`", advice)[1].split()
    run(tools.program(program), option, core)
    assert chol_wheels("audit", workshop.wheel({"demo/core.so": core})).code == 0


def test_a_tag_must_not_promise_an_older_glibc_than_a_binary_needs(chol_wheels, workshop):
    core = workshop.library(
        "core.so", code="#include <sys/random.h>\nlong f(void *p) { return getrandom(p, 1, 0); }"
    )

    def audit(policy):
        tag = f"py3-none-{policy}_{platform.machine()}"
        return chol_wheels("audit", workshop.wheel({"demo/core.so": core}, tag=tag))

    answer = audit("manylinux2014")
    assert answer.code == 1
    assert audit(re.search(r"tag the wheel (\w+)", answer.out)[1]).code == 0


def test_a_symbol_version_that_the_shipped_library_lacks_is_an_error(chol_wheels, wheel, workshop, tmp_path):
    def versioned(name):
        (tmp_path / name).write_text(f"{name} {{ global: f; }};")
        return {"code": "int f(void) { return 0; }", "flags": [f"-Wl,--version-script={tmp_path / name}"]}

    newer = workshop.library("libown.so", **versioned("V2"))
    built = wheel(links=[newer], calls=["f"], rpath="$ORIGIN", more={"libown.so": versioned("V1")})
    assert verdicts(chol_wheels("audit", built, "--load", "--json")) == FAILS
