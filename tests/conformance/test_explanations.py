"""A cause is named only where it holds, and the findings that it accounts for become one."""

import copy
import functools
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from chol_conformance import cases, explanations, records, targets
from chol_conformance.comparison import group_faults
from chol_conformance.judge import judge
from chol_conformance.model.case import Case
from chol_conformance.records import Finding, Record
from chol_conformance.targets.libraries import adapter_for
from chol_conformance.worker.scenarios import perform

HERE = Path(__file__).parent
FILES = [HERE / "specimens.py", HERE / "operation_specimens.py"]
WRONG = [(file, name) for file in FILES for name in runpy.run_path(str(file))["WRONG"]]

# Only cases like these can prove a cause.
TELLING = """
    wishart/n8/b3/complex128/upper/c wishart/n17/single/float32/lower/c wishart/n3/single/float64/upper/c
    negative-pivot@3/n8/b1/float64/lower/c nan-pivot@2/n8/b1/float32/lower/c
    solve8:dense-factor/n8/b2/complex64/upper/c solve1:nan-side@1/n3/single/float32/lower/c
    inverse:dense-factor/n8/single/float32/lower/c
    triangular-solve8+right+adjoint:dense-factor/n8/single/complex64/upper/c
    triangular-solve2+unit:dense-factor/n8/single/float64/lower/c
    lu:general/n8/single/complex64/full/c lu:zero-column@5/n8/single/float32/full/c
    lu:inf-diagonal@8/n8/single/float64/full/c qr:general/n8/single/complex64/full/c
    eigh:general/n8/single/complex64/upper/c svd:general/n8/single/complex128/full/c
    cholesky-gradient:wishart/n8/single/complex64/lower/c cholesky-gradient:wishart/n8/single/float32/upper/c
""".split()  # noqa: SIM905

# From reading each function. Every other one must get no explanation.
TRUE_OF = {
    "conjugated-input": "upper_not_conjugated solve_not_conjugated solve_transposes_without_conjugating "
    "eigh_upper_not_conjugated gradient_has_the_other_complex_convention",
    "conjugated:vh": "svd_v_not_conjugated",
    "ignored:upper": "upper_applied_to_the_input_only solve_ignores_upper",
    "ignored:left": "solve_always_from_the_left",
    "ignored:unit_diagonal": "solve_reads_a_unit_diagonal",
    "other-half": "wrong_half_in_batches masks_by_multiplying averages_both_halves refuses_nan_anywhere "
    "solve_masks_by_multiplying eigh_averages_both_halves",
    "nan-pivot": "nan_pivot_passes zero_pivot_passes long_sums_drift",
    "unchecked-input": "lu_drops_a_nan solve_hides_a_failure",
    "info-low": "info_from_zero lu_info_from_zero",
    "pivots-from-one": "lu_counts_from_one",
    "below-double": "double_in_single_precision",
    "below-single": "inverse_in_tf32",
}

made = functools.cache(cases.make_trial)


def results_of(name, chosen):
    adapter = adapter_for(targets.resolve(name))
    contract = adapter.target.contract
    trials = (made(case, contract) for case in chosen if not cases.why_unsupported(case, contract))
    return [judge(t, contract, perform(adapter, t.case, copy.deepcopy(t.calls))) for t in trials]


def proven(name, ids=TELLING):
    results = results_of(name, map(Case.parse, ids))
    assert results
    return {finding.explanation for result in results for finding in result.findings} - {None}


def numpy_misses_nan():
    try:
        return np.isnan(np.linalg.cholesky(np.diag([1, np.nan, 1]))).any()
    except np.linalg.LinAlgError:
        return False


@pytest.mark.parametrize(("file", "name"), WRONG, ids=[name for _, name in WRONG])
def test_a_wrong_function_gets_its_true_cause_or_none(file, name):
    true = {cause for cause, names in TRUE_OF.items() if name in names.split()}
    if name == "grid_limit" and numpy_misses_nan():
        true = {"nan-pivot"}
    assert proven(f"{file}:{name}") == true


FUNCTIONS = f"""
import runpy
import numpy as np
from chol_conformance import target
globals().update(runpy.run_path({str(FILES[0])!r}))

@np.errstate(all="ignore")
def three_faults(a, upper):
    factor = np.linalg.cholesky((a + adjoint(a)) / 2)
    return factor.swapaxes(-1, -2) if upper else factor

def shifted(shift):
    return lambda a, upper: (left(a, upper)[0], shift(left(a, upper)[1]))

from_zero = shifted(lambda info: np.maximum(info - 1, 0))
minus_one = shifted(lambda info: info - 1)
from_two = shifted(lambda info: info + (info > 0))
tf32_updates = lambda a, upper: apply(right_looking, a, upper, rounded=tf32)
jittered = lambda a, upper: left(a + 1e-3 * np.eye(a.shape[-1], dtype=a.dtype), upper)
scaled = lambda a, upper: left(a * 1.001, upper)
remembers = lambda a, upper: SHARED.setdefault(abs(a).tobytes(), left(a, upper))
loses_info = lambda a, upper: strict_factor(a, upper)[0]
column_major = target(lambda a: np.linalg.qr(a.swapaxes(-1, -2)), operation="qr")

@target(operation="svd")
def gives_v(a):
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    return u, s, adjoint(vh)
"""


@pytest.fixture(scope="module")
def functions(tmp_path_factory):
    path = tmp_path_factory.mktemp("explained") / "functions.py"
    path.write_text(FUNCTIONS)
    return path


@pytest.mark.parametrize(
    ("name", "causes"),
    [
        ("from_zero", {"info-low"}),
        ("minus_one", {"info-low"}),
        ("from_two", {"info-high"}),
        ("tf32_updates", {"below-single"}),
        ("column_major", {"transposed-input"}),
        ("gives_v", {"transposed:vh"}),
        ("jittered", set()),
        ("scaled", set()),
        ("loses_info", set()),
    ],
)
def test_causes_are_told_from_their_look_alikes(functions, name, causes):
    assert proven(f"{functions}:{name}", [*TELLING, "wishart/n128/single/float32/upper/c"]) == causes


def small_cases():
    return [c for c in cases.suite("quick") if c.n <= 3 and c.layout == "c" and c.batch in ((), (2,))]


def test_three_faults_come_out_as_three_findings_with_remedies(functions, tmp_path):
    results = tuple(results_of(f"{functions}:three_faults", small_cases()))
    assert {"accuracy", "unread-half", "non-finite"} <= {result.cause for result in results}
    record = records.read(records.write(Record("f", "quick", "0", None, results=results), tmp_path))
    groups = group_faults([record])
    expected = ["conjugated-input", *["nan-pivot"] * int(numpy_misses_nan()), "other-half"]
    assert sorted(group.change.explanation.name for group in groups) == expected
    assert sum(len(group.histories) for group in groups) == len(record.faults)


def test_a_suspicion_is_not_said_without_proof(functions):
    """A stale result for the conjugate of the matrix looks like a missing conjugate."""
    twin = Case.parse("after-conjugate/n3/single/complex128/upper/c")
    (stale,) = results_of(f"{functions}:remembers", [twin])
    assert "conjugated-input" in stale.findings[0].suspicions
    assert explanations.fold([stale]) == {}
    newer = replace(stale, findings=(Finding("accuracy", "", "", explanation="of-a-later-release"),))
    assert explanations.fold([newer]) == {}
