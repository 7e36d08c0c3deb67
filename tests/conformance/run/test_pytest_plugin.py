import subprocess
import sys

import pytest

PLUGIN = ("-p", "chol_conformance.pytest_plugin", "-q")
FEW = ("-k", "wishart/n3/single/float64/lower/c or wishart/n3/single/float64/upper/c")


def test_until_it_is_asked_it_adds_no_tests_and_imports_no_numpy(project):
    (project.path / "test_own.py").write_text("def test_own(): pass")
    assert "1 passed" in project.run(*PLUGIN, module="pytest")
    probe = "import sys, chol_conformance.pytest_plugin; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", probe], check=False).returncode == 0


@pytest.mark.parametrize("workers", [(), ("-n", "2")])
def test_each_case_is_a_test(project, workers):
    target = "--chol-target=solver.py:wrong_when_upper"
    output = project.run(*PLUGIN, target, *FEW, *workers, module="pytest", expect=1)
    assert "1 failed, 1 passed" in output
    assert "chol-conformance replay wishart/n3/single/float64/upper/c --target solver.py:wrong" in output


def test_settings_come_from_the_ini_file_and_expectations_become_xfail(project):
    (project.path / "e.toml").write_text("[[expect]]\ncase = 'wishart/*'\nreason = 'being fixed'")
    (project.path / "pytest.ini").write_text(
        "[pytest]\nchol_targets = solver.py:wrong_when_upper\nchol_expectations = e.toml"
    )
    assert "1 xfailed, 1 xpassed" in project.run(*PLUGIN, *FEW, module="pytest")


@pytest.mark.parametrize(
    ("entry", "complaint"),
    [
        ("case = 'wishart/*'", "Unexpected pass"),
        ("case = 'wishrat/*'", "matches no case"),
        ("case = 'wishart/*'\nlibrary = 'torch'", "torch was not loaded"),
    ],
)
def test_strict_fails_on_an_expectation_that_is_not_needed(project, entry, complaint):
    (project.path / "e.toml").write_text(f"[[expect]]\nreason = 'why'\n{entry}")
    arguments = (*PLUGIN, "--chol-target=solver.py:right", "--chol-expectations=e.toml", *FEW)
    assert complaint in project.run(*arguments, "--chol-strict", module="pytest", expect=1)


def test_configured_targets_stay_out_of_a_run_of_single_tests(project):
    (project.path / "test_own.py").write_text("def test_own(): pass")
    (project.path / "pytest.ini").write_text("[pytest]\nchol_targets = solver.py:right")
    assert "\n1 test collected" in project.run(*PLUGIN, "--co", "test_own.py::test_own", module="pytest")
    assert "2 passed" in project.run(*PLUGIN, "test_own.py", *FEW, module="pytest")


def test_a_timeout_is_checked_and_goes_into_the_replay_command(project):
    arguments = (*PLUGIN, "--chol-target=solver.py:wrong_when_upper", *FEW)
    assert "seconds" in project.run(*arguments, "--chol-timeout=-1", module="pytest", expect=4)
    assert "--timeout 90" in project.run(*arguments, "--chol-timeout=90", module="pytest", expect=1)


def test_a_target_that_cannot_run_is_an_error_and_not_a_skip(project):
    output = project.run(*PLUGIN, "--chol-target=chol-cuda", *FEW, module="pytest", expect=1)
    assert "cannot run chol-cuda: no CUDA GPU" in output
    assert "Did you mean" in project.run(*PLUGIN, "--chol-target=nmpy", module="pytest", expect=4)
