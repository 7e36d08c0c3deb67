"""`record`, and the standalone scripts that confirm what it finds."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from chol.errors import InputError
from chol_conformance import cases, targets
from chol_conformance.judge import judge
from chol_conformance.model.case import Case
from chol_conformance.model.outcome import Outcome, Reply
from chol_conformance.records import reproducers
from chol_conformance.replay import script_for
from chol_conformance.replay.confirmation import confirm, kinds_without_script
from chol_conformance.run import Attempt, Plan, Setting, run_cases

CASES = [
    Case.parse(f"{family}/n{n}/single/float64/upper/c") for family in ("wishart", "identity") for n in (9, 2)
]


def faults_of(function):
    record = replace(run_cases(function, CASES), label="CUDA 12.6.3")
    return Plan((function,), tuple(CASES), jobs=2), [record]


def test_each_kind_of_fault_gets_one_script_for_its_smallest_case_and_keeps_it(project):
    plan, found = faults_of(f"{project.path}/solver.py:wrong_when_upper")
    scripts = confirm(kinds_without_script(plan, found, ()), plan, Setting())
    reproducers.write(project.path, scripts)
    stored = reproducers.read(project.path)
    assert [(each.case.rsplit("/", 4)[0], each.cause, each.failed_on) for each in stored] == [
        ("identity/n2", "accuracy", ("CUDA 12.6.3",)),
        ("wishart/n2", "accuracy", ("CUDA 12.6.3",)),
    ]
    run = subprocess.run(
        [sys.executable, "-c", stored[0].source], capture_output=True, text=True, check=False
    )
    assert "AssertionError: max |L L^H - A|" in run.stderr
    assert kinds_without_script(plan, found, stored) == []


@pytest.mark.parametrize("size", ["n200/b2", "n2/b65537"])
def test_a_script_for_a_large_case_is_short(project, size):
    function, large = (
        f"{project.path}/solver.py:wrong_when_upper",
        Case.parse(f"wishart/{size}/float64/upper/c"),
    )
    plan = Plan((function,), (large,))
    (script,) = confirm(kinds_without_script(plan, [run_cases(function, [large])], ()), plan, Setting())
    assert (script.case, len(script.source) < 20_000) == (large.id, True)


def test_a_script_calls_a_function_as_it_declares_itself(project):
    (project.path / "lazy.py").write_text(
        "import chol_conformance\n"
        "@chol_conformance.target(operation='triangular-solve')\n"
        "def solve(a, b, *, upper, left, adjoint, unit_diagonal): return b * 1\n"
    )
    function = f"{project.path}/lazy.py:solve"
    wide = Case.parse("triangular-solve9000+right:many-factors/n2/b2/float32/upper/c")
    plan = Plan((function,), (wide,))
    (script,) = confirm(kinds_without_script(plan, [run_cases(function, [wide])], ()), plan, Setting())
    assert (script.cause, len(script.source) < 20_000) == ("accuracy", True)


def test_an_error_that_spoils_later_calls_gets_a_script_that_shows_both(project):
    (project.path / "fragile.py").write_text(
        "import numpy as np\n"
        "spoiled = []\n"
        "def factor(a, upper):\n"
        "    if spoiled:\n"
        "        raise RuntimeError('spoiled earlier')\n"
        "    if not a.size:\n"
        "        spoiled.append(True)\n"
        "        raise RuntimeError('empty')\n"
        "    return np.linalg.cholesky(a, upper=upper)\n"
    )
    function, empty = f"{project.path}/fragile.py:factor", Case.parse("wishart/n0/single/float64/upper/c")
    plan = Plan((function,), (CASES[1], empty))
    (script,) = confirm(kinds_without_script(plan, [run_cases(function, plan.cases)], ()), plan, Setting())
    assert (script.case, script.cause) == (empty.id, "crash")
    run = subprocess.run([sys.executable, "-c", script.source], capture_output=True, text=True, check=False)
    assert run.stderr.index("RuntimeError: empty") < run.stderr.index("RuntimeError: spoiled earlier")


def test_a_bare_routines_script_meets_its_stream_as_the_worker_does():
    """After a call on the default stream, on one stream for all rounds, and in memory that it already has."""
    target = targets.resolve("cusolver-xgesvdp")
    trial = cases.make_trial(Case.parse("svd:general/n8/single/float64/full/c/stream"), target.contract)
    u, *rest = np.linalg.svd(trial.stacks[0][0] + np.eye(8))
    outcome = Outcome(tuple(Reply(call.variant, u, np.array(0), rest=tuple(rest)) for call in trial.calls))
    source = script_for(Attempt(trial, outcome, judge(trial, target.contract, outcome)), target, 60).source
    compile(source, "script", "exec")
    steps = ("STREAM = own_stream()", "alone(*map(decoy", "with STREAM:", "via.guards.clear()", "    delay()")
    assert sorted(steps, key=source.index) == list(steps)


def test_a_script_that_does_not_fail_is_not_kept(project):
    (project.path / "shy.py").write_text(
        "import sys, numpy as np\n"
        "def factor(a, upper):\n"
        "    return np.linalg.cholesky(a, upper=upper) * (1 + ('reproduce' not in sys.argv[0]))\n"
    )
    plan, found = faults_of(f"{project.path}/shy.py:factor")
    assert confirm(kinds_without_script(plan, found, ())[:1], plan, Setting()) == [None]


def test_damaged_scripts_are_named(tmp_path):
    (tmp_path / reproducers.FILE).write_text("damaged")
    with pytest.raises(InputError, match=r"reproducers\.xz is damaged"):
        reproducers.read(tmp_path)


@pytest.mark.parametrize(
    ("arguments", "code", "cause"),
    [
        ([], 2, "name a release"),
        (["--cusolver", "."], 2, "one known CUDA release"),
        (["--cuda", "12.6"], 3, "no CUDA GPU"),
    ],
)
def test_a_release_that_cannot_be_recorded_adds_nothing(project, arguments, code, cause):
    assert cause in project.run("record", *arguments, "-o", "history", expect=code)
    assert project.files("history") == set()
