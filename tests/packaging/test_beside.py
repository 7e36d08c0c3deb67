"""`--beside`, against the published metadata of PyTorch and TensorFlow. Nothing is installed."""

import platform
import shlex
import sys
import tomllib
from pathlib import Path

import pytest

from chol.cuda import pins
from chol_wheels import archive
from chol_wheels.index import Index
from chol_wheels.symbols import gaps

pytestmark = [pytest.mark.network, pytest.mark.skipif(platform.machine() != "x86_64", reason="x86_64's pins")]

TORCH_ON_13, TORCH_ON_12 = "torch>=2.11", "torch==2.9.1"
OLD_TENSORFLOW = "nvidia-cublas-cu12==12.5.3.2"  # as tensorflow[and-cuda] 2.18 and 2.19 pin it


@pytest.fixture
def resolve(tmp_path):
    return Index("x86_64", tmp_path, print).resolve


def test_the_downgrade_of_pytorch_is_told_with_a_pin_that_avoids_it(chol_wheels, resolve):
    answer = chol_wheels("pins", "--cuda=12", "--beside=torch", "--json")
    usual, offered = answer.json["beside"]
    newest = resolve(["torch"])["torch"]
    assert usual["downgrades"][0] == {
        "package": "torch",
        "alone": newest,
        "together": resolve([*usual["requirements"], "torch"])["torch"],
    }
    assert (answer.code, answer.kinds("warning"), offered["downgrades"]) == (0, ["mixed-majors"], [])
    assert resolve([*answer.json["requirements"], "torch"])["torch"] == newest


@pytest.mark.parametrize("neighbour", [TORCH_ON_13, OLD_TENSORFLOW])
def test_where_nothing_resolves_the_printed_pin_does(chol_wheels, resolve, neighbour):
    answer = chol_wheels("pins", "--cuda=12", "--beside", neighbour)
    assert (answer.code, "resolves to nothing" in answer.out) == (0, True)
    _, dependencies, command, *_ = answer.out.split("\n\n")
    pin = tomllib.loads(dependencies)["dependencies"]
    assert resolve([*pin, neighbour])
    assert gaps.check(pin) == []
    assert neighbour in shlex.split(tomllib.loads(command)["repair-wheel-command"])


def test_the_usual_pin_stays_where_it_fits(chol_wheels):
    answer = chol_wheels("pins", "--cuda=12", "--beside", TORCH_ON_12, "--only=requirements")
    assert answer.out.splitlines() == pins.for_major(12).requirements(["cusolver"])
    assert "downgrades nothing" in answer.err


def test_no_pin_is_offered_that_would_overwrite_a_neighbours_library(chol_wheels):
    answer = chol_wheels("pins", "--cuda=12", "--component=nccl", "--beside", TORCH_ON_13, "--json")
    (finding,) = answer.json["findings"]
    assert (answer.code, finding["kind"]) == (1, "mixed-majors")
    assert "both install nvidia/nccl/lib/libnccl.so.2" in finding["message"]


@pytest.mark.parametrize(
    ("major", "neighbour"),
    [(13, "torch"), (13, "tensorflow[and-cuda]"), (12, TORCH_ON_12), (12, "tensorflow[and-cuda]")],
)
def test_our_extras_hold_back_no_framework_that_the_docs_pair_them_with(resolve, major, neighbour):
    name = neighbour.partition("[")[0].partition("=")[0]
    together = resolve([*pins.for_major(major).solver_requirements(), neighbour])
    assert together[name] == resolve([neighbour])[name]


@pytest.mark.parametrize(
    ("neighbour", "said"),
    [
        ("torch torch", "not a requirement by name"),
        ("./torch", "not a requirement"),
        ("torch==0.0.1", "no Linux"),
    ],
)
def test_a_neighbour_that_cannot_be_installed_is_bad_input(run, neighbour, said):
    done = run(sys.executable, "-m", "chol_wheels", "pins", "--cuda=12", "--beside", neighbour, check=False)
    assert (done.returncode, said in done.stderr, "Traceback" in done.stderr) == (2, True, False)


@pytest.fixture
def repair(chol_wheels, workshop, tmp_path):
    def call(symbol, *options):
        stub = workshop.library("libcusolver.so.11", defines=[symbol])
        wheel = workshop.wheel({"demo/core.so": workshop.library("core.so", links=[stub], calls=[symbol])})
        return chol_wheels("repair", wheel, "--cuda=12", "-w", tmp_path, "--json", *options)

    return call


def test_repair_writes_requirements_that_suit_the_neighbour(repair, resolve, chol_wheels, tmp_path):
    answer = repair("cusolverDnXgeev", "--beside", TORCH_ON_13)
    written = list(map(str, archive.unpack(Path(answer.json["wheel"]), tmp_path / "unpacked").requirements))
    assert "nvidia-cusolver-cu12>=11.7.1.2,<12" in answer.json["added_requirements"]
    assert resolve([*written, TORCH_ON_13])
    assert chol_wheels("audit", answer.json["wheel"], "--range").code == 0


def test_repair_fails_where_the_neighbour_holds_a_library_too_old(repair):
    answer = repair("cusolverDnXgeev", "--beside=torch==2.6.0")
    assert (answer.code, answer.kinds()) == (1, ["unsatisfiable"])
    assert "nvidia-cusolver-cu12 11.6.1.9" in answer.json["findings"][0]["fix"]


def test_audit_tells_of_the_downgrade_and_its_advice_ends_it(chol_wheels, workshop):
    core = workshop.library("core.so", links=["libcufft.so.12"], rpath="$ORIGIN/../nvidia/cu13/lib")

    def downgrades(*requires):
        wheel = workshop.wheel({"demo/core.so": core}, requires=requires)
        found = chol_wheels("audit", wheel, "--beside=torch", "--json").json["findings"]
        return [each for each in found if each["kind"] == "downgrade"]

    (finding,) = downgrades("cuda-toolkit[cufft]==13.*")
    assert downgrades(*finding["fix"].removeprefix("Require ").partition(" instead")[0].split(" and ")) == []
