"""docs/examples/ci, copied into a project and run by nox as its README says."""

import os
import shutil
import sys
import sysconfig

import pytest

from chol_conformance import records

pytestmark = [pytest.mark.network, pytest.mark.usefixtures("cached_bytecode")]


@pytest.fixture
def nox(tmp_path, project, run):
    shutil.copytree(project / "docs/examples/ci", tmp_path / "theirs")
    (tmp_path / "theirs/pyproject.toml").write_text(
        '[project]\nname = "theirs"\nversion = "1"\n[tool.setuptools]\npy-modules = []\n'
    )
    # A copy, because building writes into the source tree.
    ignored = shutil.ignore_patterns(".*", "build", "dist", "tests", "*.egg-info", "chol-re*")
    source = shutil.copytree(project, tmp_path / "chol", ignore=ignored)

    def call(*arguments):
        command = sys.executable, "-m", "nox", "--default-venv-backend=uv", *arguments
        path = os.pathsep.join([os.environ["PATH"], sysconfig.get_path("scripts")])
        without_extension = {"CXX": "false", "CHOL_STRICT_BUILD": ""}  # the example never calls the solver
        run(*command, cwd=tmp_path / "theirs", CHOL_SOURCE=source.as_uri(), PATH=path, **without_extension)
        return tmp_path / "theirs"

    return call


def test_the_conformance_session_judges_the_projects_function_as_it_is_installed(nox):
    theirs = nox("-s", "conformance", "--", "-k", "/n3/")
    (record,) = records.read_all([theirs / "chol-results"])
    assert {result.status for result in record.results} == {records.Status.PASS, records.Status.UNSUPPORTED}

    (theirs / "unpackaged.py").touch()
    with (theirs / "cholesky_target.py").open("a") as target:
        target.write("import unpackaged\n")
    with pytest.raises(AssertionError, match="No module named 'unpackaged'"):
        nox("-R", "-s", "conformance", "--", "-k", "/n3/")


def test_the_wheel_session_leaves_a_wheel_that_loads_for_each_cuda(nox, new_environment, run):
    wheels = sorted((nox("-s", "wheel") / "wheelhouse").glob("*.whl"))
    assert [wheel.name.partition("-")[0] for wheel in wheels] == ["example_cu12", "example_cu13"]
    for wheel, cusolver in zip(wheels, ("11", "12"), strict=True):
        python = new_environment(wheel)
        (library,) = python.parents[1].glob("lib/*/site-packages/example/*.so")
        probe = f"import ctypes; print(ctypes.CDLL('{library}').cusolver_major())"
        assert run(python, "-c", probe).stdout.strip() == cusolver
    # They admit every CUDA 13, and 13.1.1 beats 13.0.2.
    with pytest.raises(AssertionError, match=r"example_cu13\S+ BEATEN"):
        nox("-s", "advise", "--no-venv", "--no-install")
