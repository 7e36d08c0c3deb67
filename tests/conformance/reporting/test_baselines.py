"""`compare` on the shipped records of real cuSOLVER releases."""

from dataclasses import replace

import pytest

from chol.errors import ExitCode
from chol_conformance import cases, records, targets
from chol_conformance.comparison import Kind, compare
from chol_conformance.reports.summary import of_comparison


@pytest.fixture(scope="module")
def comparison():
    return compare(records.read_all([records.BASELINES]))


@pytest.fixture(scope="module")
def report(comparison):
    return of_comparison(comparison)


@pytest.mark.parametrize(
    ("kind", "target", "words"),
    [
        (Kind.COMMON, "cusolver-xpotrf", ["Missed failure", "lower", "64"]),
        (Kind.FIX, "cusolver-xpotrf", ["Missed failure", "nan-pivot", "upper"]),
        (Kind.FIX, "cusolver-batched", ["Missed failure", "nan-pivot", "both triangles"]),
        (Kind.BEHAVIOUR, "cusolver-xpotrf", ["NaN before, factors now", "rank-2-gram"]),
        (Kind.BEHAVIOUR, "cusolver-xpotrf", ["Silent before", "inf-pivot"]),
        (Kind.BITS, "cusolver-xpotrf", ["lower"]),
    ],
)
def test_what_changes_between_releases_is_told_in_a_line(report, kind, target, words):
    rows = [row for row in report.rows if row.kind is kind]
    lines = [
        f"{row.title} {scope} {row.symptom}"
        for row in rows
        for scope in row.scopes
        if target in scope.targets
    ]
    assert any(all(word in line for word in words) for line in lines), lines


def test_every_release_ran_in_full_and_chol_is_right_on_all_of_them(comparison):
    assert not [gap for gap in comparison.gaps if gap.hides]
    ours = {target for column in comparison.columns for target in column.records if target.startswith("chol")}
    assert ours
    assert ours <= {steady.target for steady in comparison.steady if not steady.failing}


def test_only_a_new_failure_in_a_users_own_record_fails_the_comparison(comparison):
    assert Kind.REGRESSION in {group.change.kind for group in comparison.groups}
    assert comparison.exit_code() is ExitCode.OK
    before, after = (
        column.records["cusolver-getrf"]
        for column in comparison.columns
        if column.title[5:] in ("12.6.3", "12.8.1")
    )
    assert compare([before, after]).exit_code() is ExitCode.OK
    assert compare([before, replace(after, source=None)]).exit_code() is ExitCode.FINDING


def test_the_dtype_filter_keeps_a_fault_that_the_records_do_not_rule_out(report):
    rows = {row.anchor: row for rows in report.answer.timeline.values() for row in rows}
    assert "complex128" not in rows["gesvdj-does-not-converge"].dtypes
    assert "complex128" in rows["gesvdj-does-not-converge"].possible_dtypes
    assert rows["getrf-batched-complex-range"].possible_dtypes == ("complex64", "complex128")


def test_the_history_stays_small():
    assert sum(path.stat().st_size for path in records.BASELINES.iterdir()) < 4_000_000


def test_inputs_made_here_are_those_of_the_machine_that_recorded():
    (record,) = records.read_all([records.BASELINES / "chol-cuda_cuda-13.0.2.json.xz"])
    contract = targets.resolve("chol-cuda").contract
    recorded = {result.case: result.input_digest for result in record.results if result.input_digest}
    assert len(recorded) > 2000
    assert recorded == {case: cases.make_trial(case, contract).digest for case in recorded}
