"""The operations beside Cholesky: their judges, their scripts, and how a run chooses among them."""

import runpy
import subprocess
import sys
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
import pytest

from chol_conformance import cases, records, targets
from chol_conformance.__main__ import main
from chol_conformance.checks.examination import Check
from chol_conformance.judge import judge
from chol_conformance.model.case import Case
from chol_conformance.model.verdict import Status
from chol_conformance.operations import DEFINITIONS, GROUPS
from chol_conformance.operations.svd import svd_measures
from chol_conformance.run import try_case
from chol_conformance.targets.libraries import adapter_for
from chol_conformance.worker import Worker
from chol_conformance.worker.scenarios import perform

SPECIMENS = Path(__file__).with_name("operation_specimens.py")
specimens = runpy.run_path(str(SPECIMENS))
CORRECT, WRONG = specimens["CORRECT"], specimens["WRONG"]
TINY = ("-k", "*/n2/single/float64/*/c and not /c/")


def results(name, chosen):
    """Run cases in this process, as a worker would."""
    adapter = adapter_for(targets.resolve(f"{SPECIMENS}:{name}"))
    contract = adapter.target.contract
    for case in chosen:
        if not cases.why_unsupported(case, contract):
            trial = cases.make_trial(case, contract)
            yield judge(trial, contract, perform(adapter, case, trial.calls))


def first_fault(name):
    operation, _, pattern = WRONG[name]
    chosen = [case for case in cases.suite("quick", operation) if fnmatchcase(case.id, pattern) and case.n]
    found = results(name, sorted(chosen, key=lambda case: case.n))
    return next((result for result in found if result.status.is_fault), None)


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CHOL_ENVIRONMENTS", str(tmp_path / "environments"))
    monkeypatch.setenv("COLUMNS", "200")

    def run(*words, expect=0):
        code = main(list(map(str, words)))
        text = "".join(capsys.readouterr())
        assert code == expect, text
        return text

    return run


def recorded():
    return [result for record in records.read_all([Path("chol-results")]) for result in record.results]


def operations_of(found):
    return {result.case.operation for result in found}


@pytest.mark.parametrize("operation", GROUPS[1:])
def test_a_correct_function_passes(operation):
    small = [case for case in cases.suite("quick", operation) if case.n <= 129]
    found = list(results(CORRECT[operation], small[:: 1 + (len(small) > 200)]))
    assert [(r.case.id, r.findings, r.detail) for r in found if r.status is not Status.PASS] == []
    assert len(found) > 100


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_function_fails_for_the_right_reason(name):
    fault = first_fault(name)
    assert fault is not None
    assert fault.cause == WRONG[name][1], fault


@pytest.mark.parametrize(
    ("moved", "reported", "passes"),
    [(0, -1, True), (1e-5, 1e-5, True), (1e-5, 0, False), (1e-5, -1e-5, False), (1, 1, False)],
)
def test_a_reported_shift_excuses_a_small_error_and_never_makes_one(moved, reported, passes):
    a = np.random.default_rng(0).standard_normal((1, 8, 8))
    u, s, vh = np.linalg.svd(a)
    measures = svd_measures(a, u, s[:, None] + moved, vh, shift=[reported])
    assert all((each.values <= each.bound).all() for each in measures) == passes


def test_every_operation_and_every_check_that_cholesky_lacks_has_a_wrong_function():
    assert {operation for operation, _, _ in WRONG.values()} == set(GROUPS[1:])
    assert {Check.PIVOTING, Check.ORDER, Check.ORTHOGONALITY} <= {check for _, check, _ in WRONG.values()}


@pytest.mark.parametrize(
    ("name", "case", "smallest"),
    [
        (
            "solve_transposes_without_conjugating",
            "triangular-solve3+right+adjoint:dense-factor/n9/b3/complex64/upper/fortran",
            "triangular-solve1+adjoint:dense-factor/n[12]/single/complex64/lower/c",
        ),
        (
            "gradient_is_folded_into_one_triangle",
            "cholesky-gradient:wishart/n9/b3/complex64/upper/fortran",
            "cholesky-gradient:*/n2/single/float64/lower/c",
        ),
        ("lu_does_not_pivot", "lu:general/n17x8/b3/float32/full/c", "lu:*/single/float64/full/c"),
        ("lu_info_from_zero", "lu:zero-column@5/n8/b3/float32/full/c", "lu:zero-column@2/n2/single/*"),
        ("lu_drops_a_nan", "lu:nan-below@3/n8/b3/float32/full/c", "lu:nan-below@2/n2/single/*"),
        ("qr_is_complete", "qr:general/n33x8/b3/complex64/full/c", "qr:*/n2x1/single/float64/full/c"),
        ("qr_turns_r_and_not_q", "qr:general/n8x17/b3/complex64/full/c", "qr:*/n1/single/float64/full/c"),
        ("eigh_descends", "eigh:general/n9/b2x3/float32/upper/c", "eigh:*/n2/single/float64/lower/c"),
        ("svd_v_not_conjugated", "svd:general/n8x3/b3/complex64/full/c", "svd:*/single/complex64/full/c"),
    ],
)
def test_a_shrunk_script_fails_until_the_fault_is_mended(command, name, case, smallest):
    operation, check, _ = WRONG[name]
    text = command("replay", case, "--target", f"{SPECIMENS}:{name}", "--shrink", "-o", "bug.py", expect=1)
    shrunk = text.partition("Shrunk to\n\n")[2]
    assert fnmatchcase(shrunk.split()[1], smallest), text
    assert f"\n{check}\n" in shrunk
    assert "it reproduces the failure" in shrunk
    source = Path("bug.py").read_text()
    assert "chol_conformance" not in source
    Path("bug.py").write_text(source.replace(f").{name}\n", f").{CORRECT[operation]}\n"))
    subprocess.run([sys.executable, "bug.py"], check=True)


@pytest.fixture
def undeclared(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import numpy as np\ndef factor(a, *, upper): return np.linalg.cholesky(a, upper=upper)"
    )


@pytest.mark.parametrize("asked", [(), ("--operation", "all")])
@pytest.mark.usefixtures("undeclared")
def test_a_function_is_judged_on_its_own_operations_and_no_others(command, asked):
    command("run", "--target", f"{SPECIMENS}:lu", "--target", "mine.py:factor", *asked, *TINY)
    judged = {
        record.target.rpartition(":")[2]: operations_of(record.results)
        for record in records.read_all([Path("chol-results")])
    }
    assert judged["lu"] == {"lu"}
    assert judged["factor"] <= {"factor", "solve", "inverse"}
    assert operations_of(r for r in recorded() if r.status is Status.PASS) == {"lu", "factor"}


def test_asking_a_function_for_what_it_lacks_is_no_pass(command):
    command("run", "--target", f"{SPECIMENS}:lu", "--operation", "svd", *TINY, expect=5)


def test_a_library_is_judged_on_cholesky_until_more_is_asked_for(command):
    command("run", "--target", "numpy", "-k", "*/n1/single/* and not nan")
    assert operations_of(recorded()) <= {"factor", "solve", "inverse"}
    command("run", "--target", "numpy", "--operation", "qr", "--operation", "svd", "-k", "general/n3/")
    assert operations_of(recorded()) == {"qr", "svd"}


def under_pytest(folder, *words):
    plugin = (sys.executable, "-m", "pytest", "-p", "chol_conformance.pytest_plugin", "-q", *words)
    return subprocess.run(plugin, cwd=folder, capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    ("words", "operation"),
    [([f"--chol-target={SPECIMENS}:qr"], "qr"), (["--chol-target=numpy", "--chol-operation=svd"], "svd")],
)
def test_pytest_runs_the_operations_that_are_declared_or_asked_for(tmp_path, words, operation):
    done = under_pytest(tmp_path, *words, "-rA", "-k", "/n3/single/float")
    assert done.returncode == 0, done.stdout
    passed = [line for line in done.stdout.splitlines() if line.startswith("PASSED")]
    assert passed
    assert all(f"{operation}:" in line for line in passed)
    assert "skipped" not in done.stdout


@pytest.mark.parametrize(
    ("name", "advice"), [("SVD", "did you mean svd?"), ("polar", "choose from cholesky")]
)
def test_a_bad_operation_is_explained(command, tmp_path, name, advice):
    assert advice in command("run", "--target", "numpy", "--operation", name, expect=2)
    assert not Path("chol-results").exists()
    done = under_pytest(tmp_path, "--chol-target=numpy", f"--chol-operation={name}")
    assert done.returncode == pytest.ExitCode.USAGE_ERROR
    assert advice in done.stderr


def test_expectations_are_written_and_honoured_for_an_operation(command):
    run = ("run", "--target", f"{SPECIMENS}:svd_ascends", "-k", "general/n3/")
    command(*run, expect=1)
    command(*run, "--expectations", "known.toml", "--update-expectations")
    command(*run, "--expectations", "known.toml")
    assert {result.cause for result in recorded() if result.known} == {"order"}
    Path("known.toml").write_text("[[expect]]\ncase = 'qr:*'\nreason = 'another operation'")
    command(*run, "--expectations", "known.toml", expect=1)


def test_matrix_takes_an_operation_and_does_not_resume_another(command):
    matrix = ("matrix", "--python", sys.executable, "--target", "numpy", "-k", "general/n3/")
    for operation in ("eigh", "qr"):
        assert "earlier run" not in command(*matrix, "--operation", operation)
        assert operations_of(recorded()) == {operation}


def test_a_rectangular_file_goes_to_the_operations_that_take_one(command):
    np.save("tall.npy", np.arange(15.0).reshape(5, 3) ** 2)
    run = ("run", "--matrix", "tall.npy", "--target")
    command(*run, "numpy", "--operation", "all")
    passed = [result.case.id for result in recorded() if result.status is Status.PASS]
    assert passed == [f"{name}:file-tall.npy/n5x3/single/float64/full/c" for name in ("qr", "svd")]
    command(*run, f"{SPECIMENS}:svd_ascends", "--operation", "svd", expect=1)
    assert "--operation must be one of lu, qr, svd" in command(*run, "numpy", expect=2)
    assert "square" in command(*run, "numpy", "--operation", "eigh", expect=2)
    assert "take no --matrix" in command(*run, "numpy", "--operation", "triangular-solve", expect=2)


def debian_library(folder):
    found = sorted(Path("/usr/lib").glob(f"*/{folder}/liblapack.so.3"))
    return found[0] if found else pytest.skip(f"Debian's {folder} is not installed")


@pytest.mark.parametrize("folder", ["lapack", "openblas-pthread"])
def test_a_sound_lapack_passes_every_operation(folder):
    """NaN and Inf, and the ends of the range, are left out: there real LAPACKs have real faults."""
    extreme = ("nan", "inf", "overflowing", "subnormal")
    ordinary = {
        (case.operation, case.dtype, case.aspect, case.upper, case.flags, bool(case.batch)): case
        for case in reversed(cases.suite("quick", "all"))
        if 1 < case.n <= 65 and not any(word in case.family for word in extreme)
    }
    with Worker(targets.resolve(f"lapack:{debian_library(folder)}")) as worker:
        found = [try_case(worker, case).result for case in ordinary.values()]
    assert [(r.case.id, r.findings, r.detail) for r in found if r.status.is_fault] == []
    passed = {(r.case.operation, r.case.dtype) for r in found if r.status is Status.PASS}
    assert len(passed) == 4 * (len(DEFINITIONS) - 1)  # LAPACK has no gradient


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (MemoryError("Out of memory allocating 17,586,463,232 bytes"), Status.UNSUPPORTED),
        (RuntimeError("cusolverDnCreate returned status 7"), Status.UNSUPPORTED),
        (RuntimeError("cusolverDnDgetrf returned status 7"), Status.FAIL),
    ],
)
def test_a_bare_routine_is_blamed_for_its_own_errors_and_not_for_ours(error, status, monkeypatch):
    def invoke(*_):
        raise error

    adapter = adapter_for(targets.resolve(f"lapack:{debian_library('lapack')}"))
    monkeypatch.setattr(adapter.via, "invoke", invoke)
    contract = adapter.target.contract
    trial = cases.make_trial(Case.parse("lu:general/n3/single/float64/full/c"), contract)
    assert judge(trial, contract, perform(adapter, trial.case, trial.calls)).status is status


FAULTY_POTRF = """
void dpotrf_(char *uplo, int *n, double *a, int *lda, int *info) {
    a[0] = __builtin_sqrt(a[0]);
    *info = 0;
    FAULT;
}
"""


@pytest.mark.parametrize(
    ("fault", "check"),
    [("*a *= 2", "accuracy"), ("a[1] = 0", "out-of-bounds"), ("info[1] = 0", "out-of-bounds")],
)
def test_a_faulty_c_library_gets_a_script_that_fails_until_it_is_mended(command, fault, check):
    def build(statement):
        words = [
            "cc",
            "-shared",
            "-fPIC",
            "-fno-math-errno",
            f"-DFAULT={statement}",
            "-xc",
            "-",
            "-o",
            "my.so",
        ]
        subprocess.run(words, input=FAULTY_POTRF, text=True, check=True)

    build(fault)
    case = Case("wishart", 1).id
    text = command("replay", case, "--target", "lapack:my.so", "-o", "bug.py", expect=1)
    assert f"\n{check}\n" in text
    assert "it reproduces the failure" in text
    build("")
    subprocess.run([sys.executable, "bug.py"], check=True)
    lacking = command("replay", "lu:general/n2/single/float64/full/c", "--target", "lapack:my.so", expect=5)
    assert "has no dgetrf" in lacking


@pytest.mark.parametrize(
    ("path", "code", "message"),
    [("lib/absent.so", 2, "there is no file"), ("text.so", 3, "will not load"), ("libm.so.6", 3, "dpotrf_")],
)
@pytest.mark.skipif(sys.platform != "linux", reason="names a library of Linux")
def test_what_is_no_lapack_is_explained(command, path, code, message):
    Path("text.so").write_text("not a library")
    assert message in command("run", "--target", f"lapack:{path}", *TINY, expect=code)
