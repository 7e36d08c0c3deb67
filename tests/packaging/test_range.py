"""`audit --range`, against NVIDIA's published wheels."""

import sys

import pytest

pytestmark = pytest.mark.network

RPATH = "$ORIGIN/../nvidia/cu13/lib"


def test_the_published_mlx_admits_a_cublas_too_old_for_its_cusolver(chol_wheels, run, tmp_path):
    download = (
        "download",
        "--no-deps",
        "--only-binary=:all:",
        "--platform=manylinux_2_35_x86_64",
        "--python-version=3.12",
    )
    run(
        sys.executable,
        "-m",
        "uv",
        "tool",
        "run",
        "pip",
        *download,
        "mlx==0.32.5",
        "mlx-cuda-13==0.32.5",
        cwd=tmp_path,
    )
    answer = chol_wheels("audit", *tmp_path.glob("*.whl"), "--range", "--json")
    assert (answer.code, answer.kinds()) == (1, ["missing-symbol"])
    assert "cublasGetEmulationSpecialValuesSupport" in answer.json["findings"][0]["symbols"]
    (broken,) = (edge for edge in answer.json["edges"] if edge["breaks"])
    assert broken["versions"]["nvidia-cublas"].startswith("13.0.")
    assert answer.json["proposal"]["add"] == [
        "cuda-toolkit[cublas,cufft,cusolver,cusparse,nvjitlink,nvrtc]==13.*"
    ]


def test_a_symbol_newer_than_the_floor_raises_the_floor(chol_wheels, workshop):
    symbol = "__nvJitLinkCreate_12_9"
    stub = workshop.library("libnvJitLink.so.12", defines=[symbol])
    core = workshop.library("core.so", links=[stub], calls=[symbol], rpath="$ORIGIN/../nvidia/nvjitlink/lib")

    def audit(*requires):
        return chol_wheels(
            "audit", workshop.wheel({"demo/core.so": core}, requires=requires), "--range", "--json"
        )

    loose = audit("nvidia-nvjitlink-cu12>=12.4")
    assert loose.json["findings"][0]["symbols"] == [symbol]
    assert loose.json["proposal"] == {"add": ["cuda-toolkit[nvjitlink]>=12.9.0,<13"], "remove": []}
    assert audit(*loose.json["proposal"]["add"]).code == 0
    assert audit("nvidia-nvjitlink-cu12==12.6.*").json["proposal"]["remove"] == [
        "nvidia-nvjitlink-cu12==12.6.*"
    ]


def test_a_symbol_with_no_version_is_checked_too(chol_wheels, workshop):
    own = workshop.library("libown.so", defines=["ncclWrapperOfOurs"])
    calls = ["ncclAllGather", "ncclNoSuchFunction", "ncclWrapperOfOurs", "PyLong_FromLong"]
    core = workshop.library(
        "core.so", links=["libnccl.so.2", own], calls=calls, rpath="$ORIGIN:$ORIGIN/../nvidia/nccl/lib"
    )
    wheel = workshop.wheel({"demo/core.so": core, "demo/libown.so": own}, requires=["nvidia-nccl-cu13"])
    answer = chol_wheels("audit", wheel, "--range", "--json")
    assert {tuple(each["symbols"]) for each in answer.json["findings"]} == {("ncclNoSuchFunction",)}
    assert answer.json["proposal"] is None


@pytest.fixture
def wheel_requiring(workshop):
    core = workshop.library("core.so", links=["libnvJitLink.so.13"], rpath=RPATH)
    return lambda *requires: workshop.wheel({"demo/core.so": core}, requires=requires)


def test_requirements_that_conflict_are_a_finding(chol_wheels, wheel_requiring):
    wheel = wheel_requiring("cuda-toolkit[nvjitlink]==13.0.2", "nvidia-nvjitlink>=13.1")
    assert chol_wheels("audit", wheel, "--range", "--json").kinds() == ["unsatisfiable"]


def test_an_index_out_of_reach_is_no_verdict(chol_wheels, wheel_requiring, monkeypatch, tmp_path):
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path))
    answer = chol_wheels("audit", wheel_requiring("nvidia-nvjitlink==13.*"), "--range")
    assert (answer.code, answer.out) == (3, "")
    assert "needs the package index" in answer.err
