from dataclasses import replace

import numpy as np
import pytest

from chol_conformance import records
from chol_conformance.__main__ import main
from chol_conformance.comparison import Flip, Kind, compare, difference
from chol_conformance.comparison.speed import chance
from chol_conformance.model.case import Operation, Triangle
from chol_conformance.records import Behaviour, Library, Record, Status, Timing
from chol_conformance.reports import ReplayOptions
from chol_conformance.reports.summary import of_comparison


def family(name):
    return lambda case: case.family == name


def setting(**fields):
    return lambda result: replace(result, **fields)


def found(comparison):
    return [(group.change.kind, group.step, len(group.histories)) for group in comparison.groups]


def unavailable(cuda, target="lib"):
    return Record(target, "quick", "0.1.0", None, f"CUDA {cuda}", unavailable="undefined symbol")


def timed(record, *seconds):
    return replace(record, timings=(Timing("factor", 8, 64, "float32", Triangle.LOWER, seconds),))


def test_equal_records_are_an_all_clear(make):
    comparison = compare([make.record(), make.record("13.0.2")])
    report = of_comparison(comparison)
    assert (found(comparison), comparison.exit_code(fail_on_behaviour=True), report.verdict.tone) == (
        [],
        0,
        "good",
    )
    assert "same verdicts in both environments for lib: 384 cases" in report.headlines[0].text


def test_each_kind_of_change_is_kept_apart(make):
    kinds = [
        (Kind.REGRESSION, "negative-pivot", None, make.failed, 1, 1),
        (Kind.FIX, "negative-pivot", make.failed, None, 0, 0),
        (Kind.COMMON, "negative-pivot", make.failed, make.failed, 0, 0),
        (Kind.BEHAVIOUR, "semi-definite", None, make.reported, 0, 1),
        (Kind.BEHAVIOUR, "nan-pivot", None, lambda result: make.reported(result, pivot=1), 0, 1),
        (Kind.BEHAVIOUR, "wishart", None, setting(status=Status.UNSUPPORTED), 0, 1),
        (Kind.BITS, "wishart", None, setting(output_digest="other", error=0.09), 0, 0),
        (Kind.NOT_COMPARABLE, "wishart", None, lambda r: replace(make.failed(r), input_digest="other"), 0, 0),
        (Kind.NOT_COMPARABLE, "wishart", None, lambda result: None, 0, 0),
    ]
    for kind, name, before, after, code, strict_code in kinds:
        comparison = compare(
            [make.record("12.6.3", before, family(name)), make.record("13.0.2", after, family(name))]
        )
        assert [(found_kind, size) for found_kind, _, size in found(comparison)] == [(kind, 96)]
        assert (comparison.exit_code(), comparison.exit_code(fail_on_behaviour=True)) == (code, strict_code)


def test_drift_needs_a_matrix_large_enough_for_its_error_to_mean_something(make):
    worse = make.record("13.0.2", setting(output_digest="other", error=0.5), family("wishart"))
    assert found(compare([make.record(), worse])) == [(Kind.DRIFT, (0, 1), 80), (Kind.BITS, (0, 1), 16)]


def test_a_failure_that_grows_is_a_regression_and_one_that_alters_is_not(make):
    result = make.right(make.cases[0])
    inaccurate = make.failed(result, "inaccurate")
    assert difference(inaccurate, make.failed(result, "inaccurate", "input-changed")).kind is Kind.REGRESSION
    assert difference(inaccurate, replace(result, status=Status.CRASH)).kind is Kind.REGRESSION
    assert difference(inaccurate, make.failed(result, "wrong-info")).kind is Kind.BEHAVIOUR


def test_factored_before_nan_now_is_in_the_verdict_and_leads_its_kind(make):
    middle = make.record("12.9.1", make.reported, lambda case: case.family == "semi-definite" and case.n == 3)
    report = of_comparison(compare([make.record(), middle, make.record("13.0.2")]))
    assert "16 that factored before give NaN now" in report.verdict.text
    assert report.headlines[0].text.startswith(
        "Factored before, NaN now, changed between CUDA 12.6.3 and CUDA 12.9.1"
    )
    assert [row.title for row in report.rows] == ["Factored before, NaN now", "NaN before, factors now"]
    assert list(map(str, report.rows[0].cells)) == [
        "CUDA 12.6.3 (factors: 16)",
        "CUDA 12.9.1 (NaN/Inf, info 3: 16)",
        "CUDA 13.0.2 (factors: 16)",
    ]


def test_the_counts_add_up_when_a_case_changes_in_several_ways(make):
    def edit(result):
        if result.case.family == "wishart":
            return replace(result, output_digest="other") if result.case.upper else make.failed(result)
        return make.reported(result) if result.case.family == "semi-definite" else make.failed(result)

    first = make.record("12.6.3", make.failed, family("nan-pivot"))
    middle = make.record("12.9.1", edit, lambda case: case.family != "negative-pivot")
    report = of_comparison(compare([first, middle, make.record("13.0.2")]))
    assert (
        "Of 384 cases, each counted once by the worst that it does: 48 newly fail, 96 stop factoring, "
        "96 are fixed, 48 change only their bits and 96 do not change."
    ) in [statement.text for statement in report.headlines]
    kinds = [Kind.REGRESSION, Kind.FIX, Kind.BEHAVIOUR, Kind.BITS]
    assert list(report.sections()) == kinds


def test_commands_install_the_release_that_fails_and_select_the_operation(make):
    lu = replace(make.right(make.cases[0]), case=replace(make.cases[0], operation=Operation("lu")))
    sides = [make.record("12.6.3", results=(make.failed(lu),)), make.record("13.0.2", results=(lu,))]
    install, replay, shrink = of_comparison(compare(sides)).rows[0].commands
    assert "matrix --cuda 12.6.3 --cuda 13.0.2 --operation lu --target lib -k lu:" in install.line
    assert all(command.purpose.endswith("with CUDA 12.6.3 installed") for command in (replay, shrink))
    assert shrink.line == f"{replay.line} --shrink"


def test_one_more_member_of_a_batch_that_stops_factoring_is_noticed(make):
    one = make.reported(make.right(make.cases[-1]))
    two = replace(one, behaviour=replace(one.behaviour, info=((0, 128), (2, 128)), failed_members=2))
    assert difference(one, two).flip is Flip.STOPPED
    assert difference(make.silent_nan(one), one).flip is None


def test_columns_are_in_release_order_with_both_numbers(make):
    given = [make.record("13.10.0"), unavailable("12.9.1"), make.record("13.0.2"), make.record("12.6.3")]
    assert [column.name for column in compare(given).columns] == [
        "CUDA 12.6.3 (cuSOLVER 11.7.1.2)",
        "CUDA 12.9.1",
        "CUDA 13.0.2 (cuSOLVER 12.0.4.66)",
        "CUDA 13.10.0 (cuSOLVER 12.10.0.1)",
    ]


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        (["mlx==0.10.0", "mlx==0.9.1", "mlx==0.10.0rc1"], ["mlx==0.9.1", "mlx==0.10.0rc1", "mlx==0.10.0"]),
        (["before", "after"], ["before", "after"]),
        (["", ""], ["run 1", "run 2"]),
    ],
)
def test_other_columns_go_by_version_or_else_as_given(make, given, shown):
    assert [
        column.title for column in compare([make.record(None, label=text) for text in given]).columns
    ] == shown


def test_a_cpu_target_stays_with_the_run_that_it_was_part_of(make, tmp_path):
    for cuda, edit in (("13.0.2", make.failed), ("12.6.3", None)):
        records.write(make.record(cuda, target="gpu"), tmp_path / cuda)
        records.write(make.record(None, edit, family("wishart"), target="cpu"), tmp_path / cuda)
    comparison = compare(records.read_all([tmp_path / "13.0.2", tmp_path / "12.6.3"]))
    assert found(comparison) == [(Kind.REGRESSION, (0, 1), 96)]
    assert [steady.target for steady in comparison.steady] == ["gpu"]


def test_runs_on_two_machines_are_named_by_what_differs(make, tmp_path):
    assert [c.title for c in compare([make.record(), make.record(gpu="A100")]).columns] == [
        "CUDA 12.6.3, H200",
        "CUDA 12.6.3, A100",
    ]
    for folder, version in (("main", "2.3"), ("branch", "2.4")):
        record = make.record(None)
        environment = replace(record.environment, libraries=(Library("numpy", version),))
        records.write(replace(record, environment=environment), tmp_path / folder)
    comparison = compare(records.read_all([tmp_path / "main", tmp_path / "branch"]))
    assert [column.name for column in comparison.columns] == ["main (numpy 2.3)", "branch (numpy 2.4)"]


def test_between_targets_raising_and_info_are_the_same_report(make):
    raises = setting(behaviour=Behaviour(raised="LinAlgError"), output_digest=None)
    cpu = make.record(None, raises, family("nan-pivot"), target="cpu")
    gpu = make.record("13.0.2", make.failed, family("negative-pivot"), target="gpu")
    comparison = compare([cpu, gpu])
    assert found(comparison) == [(Kind.REGRESSION, (0, 1), 96)]
    report = of_comparison(comparison)
    assert report.verdict.text.startswith("For gpu against cpu: 96 of 384 cases")
    assert report.rows[0].commands[0].line.endswith("--target gpu")


def test_across_targets_one_target_on_two_releases_has_two_names(make):
    given = [make.record(), make.record("13.0.2", make.failed, family("wishart")), make.record(target="b")]
    comparison = compare(given, across_targets=True)
    assert [column.title for column in comparison.columns] == [
        "lib on CUDA 12.6.3",
        "lib on CUDA 13.0.2",
        "b",
    ]
    (row,) = of_comparison(comparison).rows
    assert (row.when, row.targets) == ("lib on CUDA 13.0.2 against lib on CUDA 12.6.3", ("lib",))


def test_a_regression_is_found_across_a_release_that_could_not_be_tested(make):
    comparison = compare(
        [make.record(), unavailable("12.9.1"), make.record("13.0.2", make.failed, family("wishart"))]
    )
    assert (found(comparison), comparison.exit_code()) == ([(Kind.REGRESSION, (0, 2), 96)], 1)
    assert "CUDA 12.9.1: undefined symbol" in of_comparison(comparison).headlines[-1].text


def test_nothing_missing_passes_for_an_all_clear(make):
    old, new = make.record(), make.record("13.0.2")
    for given, code in [
        ([old, unavailable("13.0.2")], 3),
        ([old, new, unavailable("12.9.1")], 3),
        ([old, replace(new, results=new.results[:9], complete=False)], 3),
        ([old, replace(new, results=())], 3),
        ([old, new, make.record(target="dropped")], 3),
        ([old, new, make.record("13.10.0", setting(input_digest="other"))], 3),
        ([old, new, make.record("13.10.0", lambda result: None, family("wishart"))], 0),
        ([replace(old, results=old.results[:9]), replace(new, results=new.results[9:])], 5),
        ([old, make.record("13.0.2", setting(input_digest="other"))], 5),
    ]:
        comparison = compare(given)
        assert (comparison.exit_code(), of_comparison(comparison).verdict.tone) == (code, "warn")


def test_a_target_that_older_releases_lack_hides_nothing(make):
    releases = [make.record(cuda, label=f"CUDA {cuda}") for cuda in ("12.6.3", "13.0.2")]
    comparison = compare([*releases, unavailable("12.6.3", "novel"), replace(releases[1], target="novel")])
    assert (len(comparison.gaps), comparison.exit_code()) == (1, 0)


def test_releases_that_lack_a_targets_routine_hide_nothing_until_one_has_it(make):
    def given(*lacking):
        edits = (setting(status=Status.UNSUPPORTED) if lacks else None for lacks in lacking)
        releases = zip(("12.6.3", "12.9.1", "13.0.2"), edits, strict=True)
        return [
            make.record(cuda, change, target=target, label=f"CUDA {cuda}")
            for cuda, edit in releases
            for target, change in (("old", None), ("novel", edit))
        ]

    assert (compare(given(True, True, False)).exit_code(), compare(given(False, True, True)).exit_code()) == (
        0,
        3,
    )


def test_a_target_that_changes_only_on_borderline_input_is_steady_on_known_answers(make):
    (steady,) = compare([make.record(), make.record("13.0.2", make.failed, family("semi-definite"))]).steady
    assert (steady.only_known_answers, steady.cases) == (True, 288)
    assert not compare([make.record(), make.record("13.0.2", make.failed, family("wishart"))]).steady


@pytest.mark.parametrize(
    ("after", "gpu", "changes"),
    [
        ([2.0, 2.1, 2.2, 2.3, 2.4, 2.5, 2.6], "H200", 1),
        ([1.10, 1.11, 1.12, 1.13, 1.14, 1.15, 1.16], "H200", 0),  # significant, but small
        ([0.5, 0.6, 0.7, 2.3, 2.4, 2.5, 2.6], "H200", 0),  # large, but noisy
        ([2.0, 2.1], "H200", 0),
        ([2.0, 2.1, 2.2, 2.3, 2.4, 2.5, 2.6], "A100", 0),
    ],
)
def test_speed_counts_only_if_large_and_significant_on_one_gpu(make, after, gpu, changes):
    before = timed(make.record(), 1.0, 1.01, 1.02, 1.03, 1.04, 1.05, 1.06)
    comparison = compare([before, timed(make.record("13.0.2", gpu=gpu), *after)])
    assert (len(comparison.speed), comparison.exit_code()) == (changes, 0)


def test_the_rank_test_agrees_with_scipy():
    from scipy.stats import mannwhitneyu

    rng = np.random.default_rng(0)
    for shift in (0, 0.5, 1, 9):
        one, other = rng.normal(size=9), rng.normal(shift, size=14)
        assert chance(list(one), list(other)) == pytest.approx(
            mannwhitneyu(one, other, method="asymptotic").pvalue
        )


def test_a_record_of_timings_joins_the_run_on_the_same_release(make):
    runs = [make.record(cuda, label=f"CUDA {cuda}") for cuda in ("12.6.3", "13.0.2")]
    benches = [timed(replace(run, results=(), suite="bench", label=""), 1.0) for run in runs]
    comparison = compare([*benches, *runs])
    assert (len(comparison.columns), len(comparison.paces), comparison.groups) == (2, 1, ())


def test_the_command_writes_both_reports_and_exits_by_what_it_found(make, tmp_path, capsys):
    old = records.write(make.record(), tmp_path / "old")
    new = records.write(make.record("13.0.2", make.reported, family("semi-definite")), tmp_path / "new")

    def run(*words):
        return main(["compare", "-o", str(tmp_path / "out"), *map(str, words)])

    assert (run(old, new), run(old, new, "--fail-on", "behaviour")) == (0, 1)
    assert "Factored before, NaN now" in capsys.readouterr().out
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["comparison.html", "comparison.md"]
    assert (run(old), run(), run(old, "absent.json"), run(old, new, "--target", "x")) == (5, 2, 2, 2)
    assert run(old, new, "-o", old) == 2
    assert "Traceback" not in capsys.readouterr().err


def is_complex(case):
    return "complex" in case.dtype


@pytest.mark.parametrize("later_target", ["lib", "renamed"])
def test_cases_that_a_target_gains_and_gets_wrong_are_new_failures(make, later_target):
    before = make.record("12.6.3", setting(status=Status.UNSUPPORTED), is_complex)
    comparison = compare([before, make.record("13.0.2", make.failed, is_complex, target=later_target)])
    assert [(kind, size) for kind, _, size in found(comparison)] == [(Kind.REGRESSION, 192)]
    assert (comparison.exit_code(), comparison.steady) == (1, ())
    assert compare([before, make.record("13.0.2", target=later_target)]).exit_code() == 0


def test_failures_that_the_earlier_run_left_out_make_the_comparison_incomplete(make):
    before = make.record("12.6.3", lambda result: None, is_complex)
    comparison = compare([before, make.record("13.0.2", make.failed, is_complex)])
    assert comparison.exit_code() == 3
    assert "192 could not be compared (of which 192 fail)" in of_comparison(comparison).verdict.text


def test_commands_name_the_library_and_the_matrix_file_that_a_failure_needs(make):
    own = replace(make.right(make.cases[0]), case=replace(make.cases[0], family="file-k.npy"))
    sides = [
        make.record(cuda, results=(result,), suite="files")
        for cuda, result in (("12.6.3", own), ("13.0.2", make.failed(own)))
    ]
    options = ReplayOptions(["--timeout", "9"], ["--matrix", "data/k.npy"], "my libs")
    matrix, replay, _ = (each.line for each in of_comparison(compare(sides), options).rows[0].commands)
    assert replay.startswith("CHOL_CUSOLVER='my libs' chol-conformance replay file-k.npy/")
    assert matrix.startswith(
        "chol-conformance matrix --cuda 12.6.3 --cuda 13.0.2 --matrix data/k.npy --target"
    )
    assert all(command.endswith("--timeout 9") for command in (replay, matrix))
