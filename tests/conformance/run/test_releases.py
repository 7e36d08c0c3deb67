"""`matrix`, `bisect` and `environments`, with environments that uv really makes."""

import itertools
import re
import shlex
import sys
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from packaging.version import Version

import chol.cuda
from chol.errors import UnavailableError
from chol_conformance.environments.bisection import Boundary, narrow
from chol_conformance.environments.installer import Installer
from chol_conformance.environments.libraries import mismatch
from chol_conformance.environments.pythons import state_of
from chol_conformance.records import Environment, Library, Status

RIGHT = "import numpy as np\ndef factor(a, upper): return np.linalg.cholesky(a, upper=upper)\n"
WRONG = RIGHT.replace("upper=upper)", "upper=upper) * (1 + upper)")
BROKEN = "raise ImportError('a bad build')"
RELEASES = {"1.0": RIGHT, "1.1": RIGHT, "1.2": BROKEN, "1.3": RIGHT, "1.4": WRONG, "1.5": WRONG, "1.6": RIGHT}


def write_wheel(folder, name, version, files):
    info = f"{name}-{version}.dist-info"
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")


@pytest.fixture
def toy(project, monkeypatch):
    """Options for a wheelhouse with the releases of a small solver, and a pointer to the NumPy at hand."""
    monkeypatch.setenv("UV_CACHE_DIR", str(project.path / "uv-cache"))
    wheelhouse = project.path / "wheelhouse"
    wheelhouse.mkdir()
    write_wheel(wheelhouse, "numpy", np.__version__, {"numpy.pth": str(Path(np.__file__).parents[1])})
    for version, source in RELEASES.items():
        write_wheel(wheelhouse, "toy", version, {"toy.py": source})
    return "--wheelhouse", wheelhouse, "--target", "toy:factor", *project.few


def test_matrix_reports_a_regression_and_a_second_run_resumes(project, toy):
    arguments = ["matrix", "--with", "toy==1.3", "--with", "toy==1.4", *toy]
    assert "earlier run" not in project.run(*arguments, expect=1)
    faults = {r.label: sum(result.status.is_fault for result in r.results) for r in project.records()}
    assert faults == {"toy==1.3": 0, "toy==1.4": 3}
    assert {"comparison.html", "comparison.md", "junit.xml"} < project.files()

    next((project.path / "chol-results").glob("*toy-1.4*.json")).write_text("{ damaged")
    old, new = project.run(*arguments, expect=1).splitlines()[:2]
    assert [path.read_text() for path in project.path.glob("chol-results/*.damaged-*")] == ["{ damaged"]
    assert ("earlier run" in old, "earlier run" in new) == (True, False)
    assert "left out of this report: toy-factor" in project.run("matrix", "--with", "toy==1.3", *toy)


def test_a_row_runs_again_when_the_function_has_changed(project):
    arguments = ["matrix", "--python", sys.executable, "--target", "solver:right", *project.few]
    project.run(*arguments)
    (project.path / "solver.py").write_text(WRONG.replace("factor", "right"))
    project.run(*arguments, expect=1)


def test_with_no_gpu_no_cuda_release_is_downloaded(project):
    said = project.run("matrix", "--cuda", "12.6.3", *project.few, expect=3)
    assert "no CUDA GPU" in said
    assert "chol-conformance advise" in said
    assert not (project.path / "environments").exists()


def test_a_release_that_will_not_install_or_load_is_a_row_and_the_others_go_on(project, toy):
    rows = ["--with", "toy==9", "--with", "toy==1.2", "--with", "toy==1.3"]
    project.run("matrix", *rows, *toy, expect=3)
    by_label = {record.label: record for record in project.records()}
    assert "toy==9" in by_label["toy==9"].unavailable
    assert "a bad build" in by_label["toy==1.2"].unavailable
    assert len(by_label["toy==1.3"].results) == 6

    assert "toy==1.2" in project.run("environments")
    project.run("environments", "remove", "toy==1.2")
    assert "toy==1.2" not in project.run("environments", "list")
    project.run("environments", "remove", "toy==1.2", expect=2)
    project.run("environments", "remove", "--all")
    assert not list((project.path / "environments").iterdir())


def test_the_axes_are_crossed_and_a_folder_with_no_cusolver_is_a_row(project, toy):
    pythons = ["--python", sys.executable, "--with", "toy==1.3"]
    project.run("matrix", "--cusolver", "a", "--cusolver", "wheelhouse", *pythons, *toy, expect=3)
    causes = {record.label: record.unavailable for record in project.records()}
    assert len(causes) == 4
    assert "does not exist" in causes["a + toy==1.3"]
    assert "holds no libcusolver" in causes["wheelhouse + toy==1.3"]
    assert not any(str(project.path) in cause for cause in causes.values())


def test_an_environments_state_follows_its_editable_installs(project, monkeypatch):
    info = project.path / "site/mine-1.dist-info"
    info.mkdir(parents=True)
    origin = f'{{"url": "{project.path.as_uri()}", "dir_info": {{"editable": true}}}}'
    (info / "direct_url.json").write_text(origin)
    monkeypatch.setenv("PYTHONPATH", str(info.parent))
    before = state_of(Path(sys.executable))
    (project.path / "solver.py").write_text("rebuilt = True")
    assert state_of(Path(sys.executable)) != before


@pytest.mark.parametrize(
    ("mapped", "complaint"),
    [
        ({"cusolver": ["11.7"], "cublas": ["12.6", "13.1"]}, None),
        (
            {"cusolver": ["12.0"], "cublas": ["12.6"]},
            "cusolver 11.7 was asked for, but the worker mapped 12.0",
        ),
        ({"cusolver": ["11.7", "12.0"], "cublas": ["12.6"]}, "mapped 11.7 and 12.0"),
        ({"cusolver": ["11.7"], "cublas": ["12.9"]}, "cublas 12.6 was asked for"),
        ({}, "mapped none"),
    ],
)
def test_the_mapped_libraries_must_be_those_asked_for(mapped, complaint):
    loaded = tuple(Library(name, version) for name, versions in mapped.items() for version in versions)
    found = mismatch({"cusolver": "11.7", "cublas": "12.6"}, Environment("3.12", "linux", loaded))
    assert found is None if complaint is None else complaint in found


def test_narrowing_finds_the_tightest_bracket_whichever_releases_are_untestable():
    for first, testable in itertools.product(range(1, 7), itertools.product([True, False], repeat=5)):
        answers = {i: i >= first for i, can in enumerate([True, *testable, True]) if can}
        same, changed = ([i for i, answer in answers.items() if answer is side] for side in (False, True))
        assert narrow(0, 6, answers.get) == Boundary(max(same), min(changed))


def test_bisect_steps_past_a_broken_release_to_a_regression(project, toy):
    output = project.run("bisect", "toy", "1.0", "1.5", *toy)
    assert "toy==1.2: cannot be tested" in output
    assert output.endswith("First changed in toy==1.4; last unchanged in toy==1.3.\n")
    assert {record.label for record in project.records()} == {"toy==1.3", "toy==1.4"}


def test_bisect_finds_a_fix_and_says_when_there_is_nothing_to_find(project, toy):
    assert "First changed in toy==1.6" in project.run("bisect", "toy", "1.6", "1.4", *toy)
    assert "do not change" in project.run("bisect", "toy", "1.0", "1.1", *toy, expect=5)
    assert {record.label for record in project.records()} == {"toy==1.0", "toy==1.1"}
    assert "fewer than two" in project.run("bisect", "toy", "1.1", "1.2", *toy, expect=3)


def test_bisect_names_a_post_release_whatever_the_constraints(project, toy, monkeypatch):
    write_wheel(project.path / "wheelhouse", "toy", "1.3.post1", {"toy.py": WRONG})
    output = project.run("bisect", "toy", "1.3", "1.4", *toy)
    assert "First changed in toy==1.3.post1; last unchanged in toy==1.3." in output
    (command,) = re.findall(r"chol-conformance (replay .*)", output)
    assert "verdict   fail" in project.run(*shlex.split(command), expect=1)

    (project.path / "constraints.txt").write_text("toy<1.2")
    monkeypatch.setenv("UV_CONSTRAINT", str(project.path / "constraints.txt"))
    between = Installer(project.path / "wheelhouse").releases("toy", Version("1.1"), Version("1.4"))
    assert list(map(str, between)) == ["1.2", "1.3", "1.3.post1"]


@pytest.mark.parametrize(("status", "cause"), [(401, "401"), (403, "403"), (404, "offers no wheel")])
def test_bisect_does_not_take_an_index_that_refuses_for_one_with_no_releases(
    project, monkeypatch, status, cause
):
    class Refusing(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(status)

    with ThreadingHTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://127.0.0.1:{server.server_port}/simple")
        monkeypatch.setenv("UV_CACHE_DIR", str(project.path / "uv-cache"))
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        output = project.run("bisect", "toy", "1.0", "1.5", "--target", "toy:factor", *project.few, expect=3)
        server.shutdown()
    assert cause in output
    assert "2 releases" not in output


def test_a_download_keeps_another_build_of_the_same_wheel(project, toy):
    wheel = project.path / "wheelhouse/toy-1.0-py3-none-any.whl"
    (mine := project.path / wheel.name).write_text("my own build")
    with pytest.raises(UnavailableError, match="another build"):
        list(Installer(wheel.parent).download(["toy==1.0"], project.path))
    assert mine.read_text() == "my own build"


@pytest.mark.network
@pytest.mark.skipif(sys.platform != "linux", reason="mlx[cpu] is for Linux")
def test_bisect_names_the_mlx_release_that_stopped_crashing_on_an_empty_matrix(project):
    case = "wishart/n0/single/float32/lower/"
    output = project.run("bisect", "mlx[cpu]", "0.31.0", "0.32.5", "-k", case)
    assert "First changed in mlx[cpu]==0.32.1; last unchanged in mlx[cpu]==0.32.0." in output
    statuses = {record.label: {result.status for result in record.results} for record in project.records()}
    assert statuses == {"mlx[cpu]==0.32.0": {Status.CRASH}, "mlx[cpu]==0.32.1": {Status.PASS}}


@pytest.mark.network
def test_a_downloaded_wheelhouse_serves_a_host_with_no_network(project, monkeypatch):
    project.run("environments", "download", "wheels", "--with", "numpy==2.3.2")
    monkeypatch.setenv("UV_OFFLINE", "1")
    monkeypatch.setenv("UV_CACHE_DIR", str(project.path / "empty-cache"))
    project.run("matrix", "--with", "numpy==2.3.2", "--wheelhouse", "wheels", *project.few)
    (record,) = project.records()
    assert Library("numpy", "2.3.2") in record.environment.libraries


@pytest.mark.network
@pytest.mark.skipif(sys.platform != "linux", reason="NVIDIA's wheels are for Linux")
def test_a_cuda_release_is_installed_mapped_and_recognised_on_disk(project):
    arguments = ["--target", "numpy", *project.few]
    project.run("matrix", "--cuda", "12.6", *arguments)
    (folder,) = (project.path / "environments").iterdir()
    project.run("matrix", "--cusolver", folder, *arguments, "-o", "from-disk")
    for (record,) in (project.records(), project.records("from-disk")):
        assert (record.label, record.environment.cusolver) == ("CUDA 12.6.3", "11.7.1.2")
    project.run("environments", "remove", "--all")


@pytest.mark.gpu
def test_matrix_on_a_gpu_runs_chol_and_bare_cusolver_on_the_library_asked_for(project, monkeypatch):
    monkeypatch.undo()
    library = chol.cuda.load()["cusolver"]
    project.run("matrix", "--cusolver", library.path, *project.few)
    ran = {record.target: record.environment.cusolver for record in project.records()}
    assert ran["chol-cuda"] == ran["cusolver-xpotrf"] == library.version
