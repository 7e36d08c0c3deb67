import html
import itertools
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from collections import Counter
from xml.etree import ElementTree

import numpy as np
import pytest

from chol.errors import InputError, NothingRanError, UnavailableError
from chol_conformance import cases
from chol_conformance.__main__ import main
from chol_conformance.cases.case import Case
from chol_conformance.records import Status
from chol_conformance.run import Plan, run_cases
from chol_conformance.run.division import divide
from chol_conformance.run.selection import select


def test_a_run_leaves_records_reports_and_a_command_that_repeats_it(project):
    output = project.run("run", "--target", "chol", "--target", "numpy", *project.few)
    assert project.files() == {"chol.json", "numpy.json", "report.html", "report.md", "junit.xml"}
    first = project.records()
    assert [[result.status for result in record.results] for record in first] == [[Status.PASS] * 6] * 2
    assert len(ElementTree.parse(project.path / "chol-results/junit.xml").findall(".//testcase")) == 12
    project.run(*shlex.split(output.partition("Repeat with: chol-conformance")[2]), "-o", "again")
    assert project.records("again") == first


def test_the_repeating_command_takes_a_pattern_that_begins_with_a_hyphen(project):
    output = project.run("run", "--target", "chol", "-k=-2-gram/n3/single/float32/lower")
    project.run(*shlex.split(output.partition("Repeat with: chol-conformance")[2]), "--list")


def test_with_no_target_named_what_cannot_run_is_left_out_with_its_reason(project):
    output = project.run("run", "-k", "wishart/n2/single/float32/lower/c")
    (line,) = [line for line in output.splitlines() if line.startswith("Left out chol-cuda,")]
    assert "cusolver-xpotrf" in line
    assert "no CUDA GPU" in line
    assert {"chol", "numpy", "scipy"} <= {record.target for record in project.records()}
    assert all(record.environment for record in project.records())


def test_a_named_target_that_cannot_run_exits_3_and_the_others_still_run(project):
    output = project.run("run", "--target", "chol-cuda", "--target", "numpy", *project.few, expect=3)
    assert "cannot run chol-cuda: no CUDA GPU" in output
    missing, present = project.records()
    assert missing.unavailable
    assert len(present.results) == 6


def test_a_wrong_target_exits_1_and_shares_no_verdict_with_a_right_one(project):
    names = [f"solver.py:{name}" for name in ("right", "wrong_when_upper")]
    project.run("run", *(f"--target={name}" for name in names), "--jobs=1", *project.few, expect=1)
    faults = {r.target: [x.case.upper for x in r.results if x.status.is_fault] for r in project.records()}
    assert faults == {names[0]: [], names[1]: [True] * 3}


def test_a_run_that_judges_nothing_exits_5(project):
    assert "unsupported" in project.run("run", "--target", "numpy", "-k", "inverse:", expect=5)
    assert "no case matches" in project.run("run", "-k", "no-such-family", expect=5)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--target", "nmpy"], "Did you mean 'numpy'"),
        (["--target", "solver.py:absent"], "absent"),
        (["--shard", "3/2"], "not a shard"),
        (["--repeat", "0"], "1 or more"),
        (["--timeout", "nan"], "seconds"),
        (["--python", "nowhere"], "neither a Python"),
        (["--matrix", "absent.npy"], "absent.npy"),
        (["--expectations", "absent.toml"], "absent.toml"),
        (["--update-expectations"], "needs --expectations"),
        (["-o", "solver.py"], "output folder"),
    ],
)
def test_bad_usage_exits_2_and_names_the_cause(project, monkeypatch, capsys, arguments, complaint):
    monkeypatch.chdir(project.path)
    try:
        code = main(["run", *project.few, *arguments])
    except SystemExit as stop:
        code = stop.code
    assert code == 2
    assert complaint in capsys.readouterr().err


def test_shards_merge_into_the_record_of_one_run(project):
    arguments = ["run", "--target", "solver.py:wrong_when_upper", "-k", "wishart/n3/*/upper/"]
    project.run(*arguments, "-o", "whole", expect=1)
    for shard in ("1/2", "2/2"):
        project.run(*arguments, "--shard", shard, "-o", "parts", expect=1)
    assert {"junit-1of2.xml", "junit-2of2.xml"} < project.files("parts")
    assert project.records("parts") == project.records("whole")


def test_a_run_removes_the_files_of_earlier_runs_and_no_others(project):
    project.run("run", "--target", "numpy", "--shard", "1/2", *project.few)
    (project.path / "chol-results/notes.json").write_text("{}")
    project.run("run", "--target", "solver.py:right", "--shard", "2/2", *project.few)
    assert [record.target for record in project.records()] == ["solver.py:right"]
    assert "notes.json" in project.files()
    assert "junit-1of2.xml" not in project.files()


def test_repeat_gives_a_failure_rate(project):
    case = "wishart/n3/single/float64/lower/c and not /c/"
    output = project.run("run", "--target", "solver.py:wrong_at_times", "-k", case, "--repeat", "5", expect=1)
    (result,) = project.records()[0].results
    assert (result.status, result.runs, result.failed_runs) == (Status.FAIL, 5, 1)
    for text in (output, (project.path / "chol-results/report.md").read_text()):
        assert "failed in 1 of 5 runs" in text
        assert f"replay {result.case.id} --target solver.py:wrong_at_times --repeat 5\n" in text


def test_a_printed_replay_command_keeps_the_interpreter_and_the_time_limit(project):
    options = ["--python", sys.executable, "--timeout", "50"]
    output = project.run("run", "--target", "solver.py:wrong_when_upper", *options, *project.few, expect=1)
    command = shlex.split(next(line for line in output.splitlines() if "chol-conformance replay" in line))
    assert command[-4:] == options
    project.run(*command[1:], expect=1)


@pytest.mark.parametrize("subcommand", ["run", "matrix"])
def test_the_replay_command_for_a_matrix_file_runs_as_printed_in_every_report(project, subcommand):
    (project.path / "my data").mkdir()
    np.savez(project.path / "my data" / "k 1.npz", k=np.eye(2), other=np.eye(3))
    options = ("--target", "solver.py:wrong_when_upper", "--matrix", "my data/k 1.npz", "--key", "k")
    output = project.run(subcommand, *options, "--python", sys.executable, "--timeout", "50", expect=1)
    (command,) = re.findall(r"chol-conformance (replay .*)", output)
    assert shlex.split(command)[-4:] == ["--python", sys.executable, "--timeout", "50"]
    assert "verdict   fail" in project.run(*shlex.split(command), expect=1)
    project.run("run", "--target", "numpy", *options[2:], "-o", "right")
    project.run("compare", "right", "chol-results", expect=1)
    for name in ("junit.xml", "report.md", "report.html", "comparison.md", "comparison.html"):
        assert command in html.unescape((project.path / "chol-results" / name).read_text())


def test_a_matrix_file_runs_alone_and_its_asymmetry_is_reported(project):
    np.save(project.path / "k.npy", np.array([[4, 2.001], [2, 5]], np.float32))
    assert "warning" in project.run("run", "--target", "chol", "--matrix", "k.npy")
    ids = [result.case.id for result in project.records()[0].results]
    assert ids == [f"file-k.npy/n2/single/float32/{side}/c" for side in ("lower", "upper")]


def test_refusing_a_safely_definite_matrix_fails_and_each_outcome_is_shown(project):
    np.save(project.path / "eye.npy", np.eye(3))
    np.save(project.path / "ones.npy", np.ones((3, 3)))
    (project.path / "no.py").write_text("import numpy\ndef f(a, upper): raise numpy.linalg.LinAlgError")
    files = ("--matrix", "eye.npy", "--matrix", "ones.npy")
    output = project.run("run", "--target", "no.py:f", "--target", "numpy", "-j1", *files, expect=1)
    assert "no.py:f on eye.npy: lower: raises (must-factor: fail)" in output
    assert "no.py:f on ones.npy: lower: raises (borderline: pass)" in output
    assert "numpy on eye.npy: lower: factors (must-factor: pass)" in output


def test_another_python_is_not_lent_our_site_packages(project):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", project.path / "bare"], check=True)
    output = project.run("run", "--target", "numpy", "--python", "bare", *project.few, expect=3)
    assert "numpy is not installed" in output


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True, check=False)
    return state.stdout.strip()[:1] not in ("", "Z")


@pytest.mark.parametrize(
    ("send", "signum", "code"),
    [(os.killpg, signal.SIGINT, 130), (os.kill, signal.SIGTERM, 130), (os.kill, signal.SIGKILL, -9)],
)
def test_a_stopped_run_keeps_finished_cases_and_leaves_no_worker(project, send, signum, code):
    process = project.start(
        *("run", "--target", "solver.py:hangs_later", *project.few),
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        wait_until((project.path / "pid").exists)
        wait_until(lambda: len(project.records()[0].results) == 2)
    finally:
        send(process.pid, signum)
    output = process.communicate()[0]
    assert process.returncode == code
    assert "Traceback" not in output
    (record,) = project.records()
    assert not record.complete
    assert [result.status for result in record.results] == [Status.PASS] * 2
    wait_until(lambda: not is_running(int((project.path / "pid").read_text())))


def test_targets_says_what_runs_here_and_why_not(project):
    rows = [line.split() for line in project.run("targets").splitlines()]
    assert ["numpy", "yes"] in [row[:2] for row in rows]
    (note,) = [row[2] for row in rows if row[:2] == ["chol-cuda", "no"]]
    assert [note, "no", "CUDA", "GPU"] in [row[:4] for row in rows]


def test_patterns_combine_with_and_or_not():
    chosen = select(cases.suite("quick"), ["/n3/ and not float and upper or /n0/*lower", "rank-2"])
    assert list(chosen) == [
        case
        for case in cases.suite("quick")
        if (case.n == 3 and "complex" in case.dtype and case.upper)
        or (case.n == 0 and not case.upper)
        or case.family == "rank-2-gram"
    ]
    with pytest.raises(InputError, match="parentheses"):
        select(chosen, ["(upper or lower) and n3"])
    with pytest.raises(NothingRanError, match="empty"):
        select(chosen[:2], shard=(3, 3))


def test_run_cases_gives_a_record_or_says_why_not(project):
    record = run_cases("numpy", [Case("wishart", 5), Case("negative-pivot", 5, pivot=2)])
    assert record.complete
    assert [result.status for result in record.results] == [Status.PASS] * 2
    (project.path / "broken.py").write_text("import no_such_library")
    with pytest.raises(UnavailableError, match="no_such_library"):
        run_cases(f"{project.path}/broken.py:f", [Case("wishart", 5)])


@pytest.mark.parametrize("jobs", [1, 2, 16])
def test_lanes_take_every_case_to_every_target_once(jobs):
    names = ("chol", "chol-lapack", "numpy", "jax", "chol-cuda", "chol-cuda-fused", "cusolver-xpotrf")
    parts = divide(Plan(names, cases.suite("quick"), jobs=jobs))
    pairs = Counter((name, case) for part in parts for name in part.targets for case in part.cases)
    assert pairs == Counter(itertools.product(names, cases.suite("quick")))
    assert jobs <= len(parts) <= max(jobs, len(names))


def test_targets_that_wait_for_a_core_are_shared_between_two():
    names = ("chol", "chol-lapack", "chol-vectorized", "numpy", "scipy")
    parts = divide(Plan(names, cases.suite("quick"), jobs=2))
    assert [part.targets[0] for part in parts] == ["chol", "chol", "numpy", "numpy", "scipy", "scipy"]


def test_the_record_is_the_same_however_many_lanes_made_it(project):
    for jobs in (1, 2):
        project.run("run", "--target", "numpy", "-k", "/n[1-5]/", "--jobs", jobs, "-o", jobs)
    (record,) = project.records("1")
    assert len(divide(Plan(("numpy",), tuple(result.case for result in record.results), jobs=2))) == 2
    assert project.records("2") == [record]
