"""`audit --range`. Each proposal is followed, and the wheel audited again."""

import pytest
from packaging.requirements import Requirement

from chol.cuda import pins
from chol_wheels.index import Index
from chol_wheels.symbols import table

pytestmark = pytest.mark.network

FOLDERS = ("cu13", "cublas", "cusolver", "cusparse", "nvjitlink", "nccl", "cudnn")
RPATH = ":".join(["$ORIGIN", *(f"$ORIGIN/../nvidia/{each}/lib" for each in FOLDERS)])
NEW_IN_12_9 = "__nvJitLinkCreate_12_9"


@pytest.fixture
def linking(workshop, chol_wheels):
    """Build a binary that calls these symbols of each SONAME, and return an audit of it."""

    def build(symbols):
        stubs = [workshop.library(soname, defines=names) for soname, names in symbols.items()]
        calls = [name for names in symbols.values() for name in names]
        core = workshop.library("core.so", links=stubs, calls=calls, rpath=RPATH)
        return lambda *requires: chol_wheels(
            "audit", workshop.wheel({"demo/core.so": core}, requires=requires), "--range", "--json"
        )

    return build


def followed(requires, proposal, choice="add"):
    removed = set(map(Requirement, proposal["remove"]))
    return [*(each for each in requires if Requirement(each) not in removed), *proposal[choice]]


def errors(answer):
    return [each for each in answer.json["findings"] if each["severity"] == "error"]


@pytest.mark.parametrize(
    ("symbols", "requires", "add", "remove"),
    [
        (
            {"libnvJitLink.so.12": [NEW_IN_12_9]},
            ["nvidia-nvjitlink-cu12>=12.4"],
            ["nvidia-nvjitlink-cu12>=12.9.41"],
            [],
        ),
        (
            {"libnvJitLink.so.12": [NEW_IN_12_9]},
            ["nvidia-nvjitlink-cu12==12.6.*"],
            ["nvidia-nvjitlink-cu12>=12.9.41"],
            ["nvidia-nvjitlink-cu12==12.6.*"],
        ),
        (
            {"libcusolver.so.11": ["cusolverDnXgeev"]},
            ["cuda-toolkit[cublas,cusolver,cusparse,nvjitlink]>=12.4,<13"],
            ["cuda-toolkit[cublas,cusolver,cusparse,nvjitlink]>=12.6.2,<13"],
            [],
        ),
        (
            {"libnccl.so.2": ["ncclCommSplit"], "libcudnn.so.9": ["cudnnBackendPopulateCudaGraph"]},
            ["nvidia-nccl-cu12", "nvidia-cudnn-cu12"],
            ["nvidia-cudnn-cu12>=9.5.0.50", "nvidia-nccl-cu12>=2.18.1"],
            [],
        ),
        (
            {"libcusolver.so.12": []},
            ["nvidia-cublas==13.*", "nvidia-cusolver==12.*"],
            ["nvidia-cublas>=13.1.0.3"],
            [],
        ),
        (
            {"libcusolver.so.11": []},
            ["nvidia-cublas-cu12==12.6.4.1", "nvidia-cusolver-cu12>=11.7.1", "nvidia-nvjitlink-cu12>=12.9"],
            ["nvidia-cusolver-cu12<=11.7.3.90"],
            [],
        ),
    ],
    ids=["a floor", "a bound in the way", "the toolkit", "apart from it", "among NVIDIA's", "a cap"],
)
def test_the_proposal_is_the_loosest_that_holds(linking, symbols, requires, add, remove):
    audit = linking(symbols)
    answer = audit(*requires)
    proposal = answer.json["proposal"]
    assert answer.code == 1
    assert any(edge["breaks"] for edge in answer.json["edges"])
    assert (proposal["add"], proposal["remove"]) == (add, remove)
    for choice in ("add", "alternative"):
        if proposal[choice]:
            assert audit(*followed(requires, proposal, choice)).code == 0
    assert "fetching" not in answer.err


def test_every_admitted_release_is_checked_and_listed(linking):
    answer = linking({"libcusolver.so.11": []})(
        "nvidia-cusolver-cu12>=11.7.5", "nvidia-cublas-cu12>=12.6.4,<12.9.1"
    )
    (finding,) = (each for each in errors(answer) if "cublasSetEnvironmentMode" in each["symbols"])
    assert "4 admitted releases fall short" in finding["message"]
    assert "from 12.6.4.1 to 12.8.5.5" in finding["message"]


def test_a_symbol_with_no_version_is_checked_too(chol_wheels, workshop):
    own = workshop.library("libown.so", defines=["ncclWrapperOfOurs"])
    calls = ["ncclAllGather", "ncclNoSuchFunction", "ncclWrapperOfOurs", "PyLong_FromLong"]
    core = workshop.library("core.so", links=["libnccl.so.2", own], calls=calls, rpath=RPATH)
    wheel = workshop.wheel({"demo/core.so": core, "demo/libown.so": own}, requires=["nvidia-nccl-cu13"])
    answer = chol_wheels("audit", wheel, "--range", "--json")
    assert {tuple(each["symbols"]) for each in errors(answer)} == {("ncclNoSuchFunction",)}
    assert answer.json["proposal"] is None


def test_requirements_that_conflict_are_a_finding(linking):
    audit = linking({"libnvJitLink.so.13": []})
    assert audit("cuda-toolkit[nvjitlink]==13.0.2", "nvidia-nvjitlink>=13.1").kinds() == ["unsatisfiable"]


def test_an_index_out_of_reach_is_no_verdict(linking, monkeypatch, tmp_path):
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path))
    answer = linking({"libnvJitLink.so.13": []})("nvidia-nvjitlink==13.*")
    assert (answer.code, answer.out) == (3, "")
    assert "needs the package index" in answer.err


def test_a_release_newer_than_the_table_is_downloaded_and_read(linking, monkeypatch):
    name = "nvidia-cuda-runtime-cu12"
    whole = table.shipped()
    *older, newest = whole[name].values()
    monkeypatch.setattr(table, "shipped", lambda: {**whole, name: {each.version: each for each in older}})
    answer = linking({"libcudart.so.12": ["cudaNoSuchFunction"]})(f"{name}>={newest.version}")
    assert f"fetching {newest}" in answer.err
    assert any(f"libcudart.so.12 of {newest} lacks" in each["message"] for each in errors(answer))


@pytest.mark.parametrize(
    ("file", "text", "variable"),
    [
        ("pyproject.toml", "[tool.uv]\nconstraint-dependencies = ['PIN']", None),
        ("pyproject.toml", "[tool.uv]\noverride-dependencies = ['PIN']", None),
        ("uv.toml", "constraint-dependencies = ['PIN']", None),
        ("uv.toml", "exclude-newer = '2024-01-01T00:00:00Z'", None),
        ("elsewhere.toml", "override-dependencies = ['PIN']", "UV_CONFIG_FILE"),
        ("pins.txt", "PIN", "UV_CONSTRAINT"),
        ("pins.txt", "PIN", "UV_OVERRIDE"),
    ],
)
def test_the_users_own_constraints_change_nothing(monkeypatch, tmp_path, file, text, variable):
    (tmp_path / file).write_text(text.replace("PIN", "nvidia-nvjitlink-cu12==12.4.99"))
    monkeypatch.chdir(tmp_path)
    if variable:
        monkeypatch.setenv(variable, file)
    resolved = Index("x86_64", tmp_path, print).resolve(["nvidia-nvjitlink-cu12<12.9"])
    assert resolved == {"nvidia-nvjitlink-cu12": "12.8.93"}


def test_the_projects_index_settings_still_apply(workshop, monkeypatch, tmp_path):
    (tmp_path / "wheels").symlink_to(workshop.wheel({}, name="private").parent)
    settings = "[tool.uv]\nno-index = true\nfind-links = ['wheels']\nconstraint-dependencies = ['private>1']"
    (tmp_path / "pyproject.toml").write_text(settings)
    (tmp_path / "below").mkdir()
    monkeypatch.chdir(tmp_path / "below")
    assert Index("x86_64", tmp_path, print).resolve(["private"]) == {"private": "1.0"}


def test_a_floor_that_is_too_low_is_found_with_no_index(chol_wheels, workshop, monkeypatch):
    monkeypatch.setenv("UV_OFFLINE", "1")
    stub = workshop.library("libcusolver.so.11", defines=["cusolverDnXgeev"])
    core = workshop.library("core.so", links=[stub], calls=["cusolverDnXgeev"], rpath=RPATH)
    wheel = workshop.wheel({"demo/core.so": core}, requires=pins.for_major(12).requirements(["cusolver"]))
    (finding,) = errors(chol_wheels("audit", wheel, "--json"))
    assert (finding["symbols"], ">=12.6.2,<13" in finding["fix"]) == (["cusolverDnXgeev"], True)
