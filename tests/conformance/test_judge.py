"""The checker's own tests: it passes correct Choleskys, and fails wrong ones for the right reason."""

import functools
import runpy
import subprocess
import sys
from dataclasses import replace
from fnmatch import fnmatchcase
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from chol_conformance import cases, targets
from chol_conformance.checks.examination import Check
from chol_conformance.judge import judge
from chol_conformance.model.case import Case
from chol_conformance.model.contract import Contract, Failure, NonFinite
from chol_conformance.model.outcome import Mishap, Outcome, Raised, Reply
from chol_conformance.operations.cholesky import accuracy, entries
from chol_conformance.records.record import Status
from chol_conformance.replay import script_for
from chol_conformance.replay.witness import witness
from chol_conformance.run import Attempt, try_case
from chol_conformance.targets.libraries import adapter_for
from chol_conformance.worker import Worker
from chol_conformance.worker.scenarios import perform

SPECIMENS = Path(__file__).with_name("specimens.py")


specimens = runpy.run_path(str(SPECIMENS))


def specimen(name):
    return targets.resolve(f"{SPECIMENS}:{name}")


def attempts(target, chosen):
    """Run cases in this process, as a worker would."""
    adapter = adapter_for(target)
    contract = adapter.target.contract
    for case in chosen:
        if not cases.why_unsupported(case, contract):
            trial = cases.make_trial(case, contract)
            outcome = perform(adapter, case, trial.calls)
            yield Attempt(trial, outcome, judge(trial, contract, outcome))


def faults(target, chosen):
    return (attempt for attempt in attempts(target, chosen) if attempt.result.status.is_fault)


@functools.cache
def first_fault(name):
    _, pattern = specimens["WRONG"][name]
    suite = cases.suite("full" if name in specimens["NEED_FULL"] else "quick")
    chosen = sorted((case for case in suite if fnmatchcase(case.id, pattern)), key=lambda case: case.n)
    return next(faults(specimen(name), chosen), None)


@pytest.mark.parametrize(("share", "name"), list(enumerate(specimens["CORRECT"])))
def test_a_correct_cholesky_passes(share, name):
    chosen = cases.suite("quick")[share :: len(specimens["CORRECT"])]
    results = [attempt.result for attempt in attempts(specimen(name), chosen)]
    assert [(r.case.id, r.findings, r.detail) for r in results if r.status is not Status.PASS] == []
    assert len(results) > 200


def test_a_solve_that_does_not_broadcast_is_unsupported_there_and_not_failed():
    flagged = [case for case in cases.suite("quick") if case.flags]
    with Worker(specimen("not_broadcasting")) as plain, Worker(specimen("strict")) as broadcasting:
        for worker, refused in ((plain, Status.UNSUPPORTED), (broadcasting, Status.PASS)):
            found = {(case.flags, try_case(worker, case).result.status) for case in flagged if case.batch}
            assert found == {((flag,), refused) for flag in ("vector", "one-side", "one-factor")}
        assert try_case(plain, replace(flagged[0], flags=())).result.status is Status.PASS


@pytest.mark.parametrize("name", ["numpy", "scipy", "torch"])
def test_a_library_passes_on_finite_input(name):
    pytest.importorskip(name)
    finite = [case for case in cases.suite("quick")[::7] if "nan" not in case.family and case.n]
    if name != "torch":  # OpenBLAS lets a NaN pivot pass, and this family makes one on the way
        finite = [case for case in finite if case.family != "overflowing-row"]
    with Worker(targets.resolve(name)) as worker:
        results = [try_case(worker, case).result for case in finite]
    assert [(r.case.id, r.findings, r.detail) for r in results if r.status.is_fault] == []
    assert sum(r.status is Status.PASS for r in results) > 150


@pytest.mark.parametrize("name", specimens["WRONG"])
def test_a_wrong_cholesky_fails_for_the_right_reason(name):
    fault = first_fault(name)
    assert fault is not None
    assert [finding.check for finding in fault.result.findings][:1] == [specimens["WRONG"][name][0]]


@pytest.mark.parametrize(
    ("name", "check"), [("upper_not_conjugated", "accuracy"), ("stops_at_the_first_bad_member", "neighbours")]
)
def test_a_bad_member_is_blamed_only_if_its_neighbours_are_right_without_it(name, check):
    with Worker(specimen(name)) as worker:
        result = try_case(worker, Case.parse("several-bad/n8/b5/complex64/upper/c")).result
    assert {finding.check for finding in result.findings} - {"leading-block"} == {check}


def test_every_check_has_a_wrong_cholesky():
    of_other_operations = {Check.PIVOTING, Check.ORDER, Check.ORTHOGONALITY}  # see test_operations.py
    assert {check for check, _ in specimens["WRONG"].values()} == set(Check) - of_other_operations


def run_script(source, folder):
    path = folder / "script.py"
    path.write_text(source)
    return subprocess.run([sys.executable, path], capture_output=True, text=True, check=False)


SCRIPTED = {check: name for name, (check, _) in reversed(specimens["WRONG"].items())}
SCRIPTED["false-failure"] = "absolute_threshold"


@pytest.mark.parametrize(
    "name",
    [
        *SCRIPTED.values(),
        "solve_not_conjugated",
        "solve_scales_by_a_zero_norm",
        "half_an_inverse",
        "solve_hides_a_failure",
        "reuses_its_output",
        "remembers_the_last_array",
        "remembers_by_the_diagonal",
        "remembers_by_address_and_diagonal",
        "workspace_shared_between_threads",
        "solve_takes_a_square_b_for_vectors",
        "converts_only_while_compiling",
    ],
)
def test_the_script_fails_until_the_fault_is_mended(name, tmp_path):
    target = adapter_for(specimen(name)).target
    script = script_for(first_fault(name), target, timeout=10)
    broken = run_script(script.source, tmp_path)
    assert broken.returncode == 1
    assert script.sign in broken.stderr.splitlines()[-1] or f"\n{script.sign}" in broken.stderr
    mend = "strict" if target.contract.fills_failure_with_nan else "left"
    mended = run_script(script.source.replace(f").{name}\n", f").{mend}\n"), tmp_path)
    assert mended.returncode == 0, mended.stderr


@pytest.mark.parametrize("name", ["reuses_its_output", "remembers_the_last_array"])
def test_a_fault_that_needs_other_calls_says_so(name):
    fault = first_fault(name)
    assert fault.result.findings[0].observed.startswith("between calls on other matrices")
    target = adapter_for(specimen(name)).target
    assert witness(fault, target.contract)[1] is fault.outcome.replies[-1]


@pytest.mark.parametrize(
    ("name", "pattern"), [("dies_on_empty_input", "*/n0/single/*"), ("reads_past_the_end", "*/b3/*/flush")]
)
def test_a_fault_that_kills_the_process_is_a_crash(name, pattern):
    case = next(case for case in cases.suite("quick") if fnmatchcase(case.id, pattern))
    with Worker(specimen(name)) as worker:
        assert try_case(worker, case).result.status is Status.CRASH
        assert try_case(worker, Case("wishart", 4)).result.status is Status.PASS


def verdict(case_id, contract, answer):
    """Judge `answer(a)`, which gives a reply's fields."""
    trial = cases.make_trial(Case.parse(case_id), contract)
    replies = [Reply(call.variant, **answer(call.operands[0].view())) for call in trial.calls]
    return judge(trial, contract, Outcome(tuple(replies)))


def checks(result):
    return [finding.check for finding in result.findings]


@pytest.mark.parametrize("batch", ["single", "b2x3", "b0x3", "b2x0"])
def test_info_may_be_a_python_integer_or_list(batch):
    def listed(a):
        output, info = specimens["left"](a, False)
        return {"output": output, "info": np.array(info.tolist())}

    assert checks(verdict(f"wishart/n2/{batch}/float64/lower/c", Contract(), listed)) == []


def silent(a):
    return {"output": specimens["apply"](specimens["left_looking"], a, False, good=lambda _: True)[0]}


def refusal(_):
    return {"raised": Raised("ValueError", "not finite", not_positive_definite=False)}


def failure(_):
    return {"raised": Raised("LinAlgError", "not positive definite", not_positive_definite=True)}


@pytest.mark.parametrize(
    ("family", "promises", "answer", "expected"),
    [
        ("negative-pivot@2", {}, silent, ["missed-failure"]),
        ("negative-pivot@2", {"failure": Failure.UNDEFINED}, silent, []),
        ("negative-pivot@2", {"failure": Failure.NAN}, silent, []),
        ("negative-pivot@2", {"failure": Failure.NAN}, failure, ["exception"]),
        ("negative-pivot@2", {"failure": Failure.INFO}, silent, ["info-form"]),
        ("negative-pivot@2", {"non_finite": NonFinite.REJECTS}, refusal, ["exception"]),
        ("nan-pivot@2", {}, refusal, ["exception"]),
        ("nan-pivot@2", {"non_finite": NonFinite.REJECTS}, refusal, []),
        ("nan-pivot@2", {"non_finite": NonFinite.REJECTS}, silent, ["missed-failure"]),
        ("nan-pivot@2", {"non_finite": NonFinite.UNDEFINED}, silent, []),
        ("inf-pivot@2", {}, silent, []),
        ("inf-pivot@2", {}, failure, []),
        ("inf-pivot@2", {}, lambda a: silent(np.minimum(a, 1e9)), ["missed-failure"]),
        ("inf-pivot@2", {"non_finite": NonFinite.FAILS}, silent, ["missed-failure"]),
        ("semidefinite@2", {}, failure, []),
        ("semidefinite@2", {}, lambda a: {"output": np.tril(a * np.nan)}, ["non-finite", "neighbours"]),
        ("wishart", {"failure": Failure.UNDEFINED}, failure, ["false-failure"]),
    ],
)
def test_a_target_is_held_to_its_contract_and_no_more(family, promises, answer, expected):
    assert checks(verdict(f"{family}/n3/b2/float64/lower/c", Contract(**promises), answer)) == expected


def test_bits_may_vary_where_the_contract_allows():
    nudges = iter(1 + np.arange(4) * 2.0**-52)

    def answer(a):
        return {"output": np.linalg.cholesky(a) * next(nudges)}

    assert checks(verdict("wishart/n3/single/float64/lower/c", Contract(repeatable=False), answer)) == []


def test_the_record_says_where_a_factor_is_not_finite():
    def answer(a):
        output, info = specimens["strict_factor"](a, True)
        return {"output": output, "info": info}

    result = verdict("negative-pivot@3/n4/single/float32/upper/c", Contract(), answer)
    assert result.status is Status.PASS
    assert (result.behaviour.info, result.behaviour.non_finite) == (((0, 3),), 7)
    assert result.behaviour.first_non_finite == (0, 0, 2)
    assert result.sketch.rows == ("..NN", " .NN", "  NN", "   N")


def test_the_sketch_shows_where_a_factor_is_wrong():
    def answer(a):
        output = np.linalg.cholesky(a)
        output[2, 2] *= 2
        output[0, 1] = 1
        return {"output": output}

    assert verdict("wishart/n3/single/float64/lower/c", Contract(), answer).sketch.rows == (
        ".x.",
        "...",
        "..x",
    )


def test_a_mishap_or_a_missing_reply_is_never_a_pass():
    trial = cases.make_trial(Case("wishart", 2), Contract())
    assert judge(trial, Contract(), Outcome()).status is Status.ERROR
    for mishap in Mishap:
        assert judge(trial, Contract(), Outcome(mishap=mishap, detail="why")).status == mishap.value


@pytest.mark.parametrize("scale", [1.0, 2.0**900, 2.0**-900])
def test_the_residual_agrees_with_exact_arithmetic(scale):
    a = cases.make_trial(Case("wishart", 12), Contract()).members() * scale
    lower = np.linalg.cholesky(a)
    exact_a, exact_l = (np.vectorize(Fraction)(x[0]) for x in (a, lower))
    residual = abs((exact_l @ exact_l.T - exact_a) / Fraction(scale)).astype(float)
    roots = np.sqrt(a[0].diagonal() / scale)
    expected = residual / np.outer(roots, roots) * 2.0**53
    np.testing.assert_allclose(accuracy.entry_errors(a, lower)[0][0], expected, atol=1e-5)
    assert expected.max() > 0.1


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.parametrize(
    ("entry", "change", "expected"),
    [
        ((5, 5), 0, []),
        ((5, 4), 1e-4, ["accuracy"]),
        ((5, 3), 1e-30, ["accuracy"]),
        ((4, 5), 1e-30, ["other-triangle"]),
        ((7, 7), np.nan, ["accuracy"]),
    ],
)
def test_a_very_large_matrix_is_judged_by_its_band(monkeypatch, order, upper, entry, change, expected):
    def answer(a):
        output = np.array(np.linalg.cholesky(a, upper=upper), order=order)
        output[entry[:: -1 if upper else 1]] += change
        return {"output": output}

    monkeypatch.setattr(entries, "VERY_LARGE", 64)
    case = replace(
        Case.parse("tridiagonal/n8/single/complex64/lower/c"), triangle="upper" if upper else "lower"
    )
    assert checks(verdict(case.id, Contract(), answer)) == expected
