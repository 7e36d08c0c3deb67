"""A user's program, written against the manual of release 0.1.0. Run it in a copy of `stored/`."""

import contextlib
import io
import json
from pathlib import Path

import numpy as np
from rich.console import Console

import chol
import chol.cuda
import chol_conformance
from chol.__main__ import main as chol_command
from chol.files import ReadOptions, describe_asymmetry, read_matrix, write_matrix
from chol_conformance import cases, comparison, records, reports
from chol_conformance.__main__ import main as conformance_command
from chol_conformance.run import run_cases
from chol_wheels.__main__ import main as wheels_command

A = np.array([[4.0, 2.0], [2.0, 5.0]])
L = np.array([[2.0, 0.0], [1.0, 2.0]])


def printed(command, line, code=0):
    with contextlib.redirect_stdout(io.StringIO()) as output:
        assert command(line.split()) == code, output.getvalue()
    return output.getvalue()


def solver():
    assert (chol.cholesky([[4, 2], [2, 5]]) == L).all()
    for method in ("auto", "lapack", "vectorized"):
        out = np.empty_like(A)
        assert chol.cholesky(A, upper=True, out=out, method=method) is out
        assert (out == L.T).all()
    factor, info = chol.cholesky_ex([[1, 2], [2, 1]], upper=False, out=None, method="auto")
    assert (factor[0, 0], info) == (1, 2)
    assert np.allclose(chol.solve(L.T, [4, 2], upper=True), [1, 0])
    assert np.allclose(chol.inverse(L, upper=False) @ A, np.eye(2))
    assert chol.plan(A).method in chol.METHODS["cpu"]
    assert {"fused", "blocked", "batched", "looped", "streams"} <= set(chol.METHODS["cuda"])
    assert chol.cuda.toolkit_release("12.0.4.66", "13.1.0.3") == "13.0.2"


def errors():
    failure = None
    try:
        chol.cholesky([A, -A])
    except chol.NotPositiveDefiniteError as error:
        failure = (error.index, error.pivot, error.count)
    assert failure == ((1,), 1, 1)
    for ours, usual in (
        (chol.NotPositiveDefiniteError, np.linalg.LinAlgError),
        (chol.InputError, ValueError),
        (chol.InputTypeError, TypeError),
        (chol.OutOfMemoryError, MemoryError),
    ):
        assert issubclass(ours, usual)
        assert issubclass(ours, chol.CholError)


def files():
    Path("kernel.csv").write_text("4,0;2,0\n2,0;5,0\n")
    a = read_matrix("kernel.csv", ReadOptions(decimal="comma"), note=print)
    assert describe_asymmetry(a) is None
    write_matrix("kernel.mtx.gz", a)
    printed(chol_command, "factor kernel.mtx.gz -o factor.npy --upper --device cpu --memory-limit 1GiB")
    assert (np.load("factor.npy") == L.T).all()


@chol_conformance.target(
    device="cpu",
    arrays="numpy",
    solve=lambda factor, b, upper: chol.solve(factor, b, upper=upper),
    inverse=lambda factor, upper: chol.inverse(factor, upper=upper),
    dtypes=["float64"],
    triangles=["lower", "upper"],
    scenarios=["in-place"],
    batches=True,
    empty_batches=True,
    max_n=64,
    reads="named",
    factor_reads="named",
    failure="info",
    non_finite="fails",
    zeroes_other_triangle=True,
    ignores_imaginary_diagonal=True,
    keeps_leading_block=True,
    fills_failure_with_nan=True,
    repeatable=True,
)
def mine(a, upper, out=None):
    return chol.cholesky_ex(a, upper=upper, out=out)


def suite():
    record = run_cases(f"{__file__}:mine", [case for case in cases.suite("quick") if case.n == 3])
    assert not [result.case.id for result in record.results if result.status.is_fault and not result.known]
    passed = " ".join(result.case.id for result in record.results if result.status is records.Status.PASS)
    assert all(word in passed for word in ("wishart", "solve", "inverse:"))
    assert records.read(records.write(record, Path("mine"), compress=False)) == record
    assert json.loads(records.SCHEMA.read_text())["properties"]
    assert records.BASELINES.is_dir()

    compared = comparison.compare(records.read_all([Path("run")]))
    groups = [(group.change.kind.value, len(group.histories)) for group in compared.groups]
    assert ("New failures", 2) in groups
    assert all(group.change.title for group in compared.groups)
    assert reports.write_comparison(compared, Path("out")).name == "comparison.html"
    assert reports.write_run_report([record], Path("out")).name == "report.html"
    reports.write_junit([record], Path("out/junit.xml"))
    reports.print_comparison(compared, Console())
    reports.print_run_summary([record], Console())


def commands():
    case = "wishart/n3/single/float64/upper/c"
    assert case in printed(conformance_command, "run --suite quick -k wishart/n3/ --list").split()
    replay = f"replay {case} --target solver.py:wrong_when_upper --repeat 2 --timeout 90"
    assert "accuracy" in printed(conformance_command, replay, 1)
    printed(conformance_command, "compare run --across-targets --fail-on behaviour -o out", 1)
    pins = "pins --cuda 13 --component cusolver --binary mine/core.so"
    assert "$ORIGIN/../nvidia/cu13/lib" in json.loads(printed(wheels_command, f"{pins} --json"))["rpath"]
    assert "libcusolver.so.*" in printed(wheels_command, f"{pins} --only excludes")


if __name__ == "__main__":
    for part in (solver, errors, files, suite, commands):
        part()
