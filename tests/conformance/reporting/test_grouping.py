import random
import re
from dataclasses import replace

import pytest

from chol_conformance.cases import suite
from chol_conformance.cases.case import Truth
from chol_conformance.comparison import Kind, group_faults
from chol_conformance.records import Known, Result, Status


def lines(group):
    return {
        (clause.targets, "; ".join(clause.conditions), clause.hits, clause.among) for clause in group.clauses
    }


@pytest.mark.parametrize(
    ("where", "words", "count"),
    [
        (
            lambda c: c.family == "negative-pivot" and c.n in (64, 128) and not c.upper,
            "negative-pivot; lower; all dtypes; n = 64 or 128",
            16,
        ),
        (
            lambda c: c.upper and c.dtype.startswith("complex"),
            "upper; complex dtypes; n = 3 to 128",
            96,
        ),
        (lambda c: c.batch and c.n > 16, "both triangles; all dtypes; n = 63 to 128; batches", 128),
    ],
)
def test_a_planted_pattern_is_recovered_in_one_line(make, where, words, count):
    (group,) = group_faults([make.record(edit=make.failed, where=where), make.record(target="sound")])
    assert lines(group) == {(("lib",), words, count, count)}


def test_targets_that_fail_alike_share_a_line_and_others_get_their_own(make):
    def upper_nan(case):
        return case.family == "nan-pivot" and case.upper

    (group,) = group_faults(
        [
            make.record(target="one", edit=make.failed, where=upper_nan),
            make.record(target="two", edit=make.failed, where=upper_nan),
            make.record(target="batched", edit=make.failed, where=lambda case: case.family == "nan-pivot"),
        ]
    )
    assert lines(group) == {
        (("one", "two"), "nan-pivot; at the last pivot; upper; all dtypes; n = 3 to 128", 96, 96),
        (("batched",), "nan-pivot; at the last pivot; both triangles; all dtypes; n = 3 to 128", 96, 96),
    }


def test_a_routine_is_not_blamed_for_the_triangle_in_which_it_is_sound(make):
    def rare(case):
        return case.family == "semi-definite" and case.n == 3 and case.dtype.startswith("float")

    bare = make.record(target="bare", edit=make.failed, where=lambda case: rare(case) and not case.upper)
    (group,) = group_faults([bare, make.record(edit=make.failed, where=rare)])
    assert lines(group) == {
        (("bare",), "semi-definite; lower; real dtypes; n = 3", 4, 4),
        (("lib",), "semi-definite; both triangles; real dtypes; n = 3", 8, 8),
    }


@pytest.mark.parametrize("seed", range(6))
def test_no_line_names_a_target_with_a_family_or_dtype_in_which_it_is_sound(make, seed):
    rng = random.Random(seed)
    pool = [case for case in make.cases if case.family.endswith("pivot") and case.n == 64]
    chosen = {
        "one": rng.sample(pool, 6),
        "two": rng.sample(pool, 6),
        "batched": rng.sample([case for case in pool if case.family == "nan-pivot"], 3),
    }
    (group,) = group_faults(
        [make.record(target=name, edit=make.failed, where=own.__contains__) for name, own in chosen.items()]
    )
    for clause in group.clauses:
        for target in clause.targets:
            seen = {word for case in chosen[target] for word in (case.family, case.dtype)}
            named = re.findall(r"[a-z]+-pivot|float\d+|complex\d+", " ".join(clause.conditions))
            assert {*named, *clause.dtypes} <= seen, clause


@pytest.mark.parametrize("seed", range(5))
def test_scattered_failures_get_no_invented_pattern(make, seed):
    unlucky = set(random.Random(seed).sample(make.cases, 40))
    (group,) = group_faults([make.record(edit=make.failed, where=unlucky.__contains__)])
    assert lines(group) == {(("lib",), "both triangles; all dtypes; n = 3 to 128", 40, len(make.cases))}


def test_checks_crashes_and_known_faults_are_separate_causes(make):
    edits = {
        3: lambda result: make.failed(result, "inaccurate"),
        16: lambda result: replace(make.failed(result, "inaccurate"), known=Known("theirs")),
        63: lambda result: replace(result, status=Status.CRASH),
        64: lambda result: replace(result, status=Status.UNSUPPORTED),
    }
    record = make.record(edit=lambda result: edits[result.case.n](result), where=lambda case: case.n in edits)
    found = {
        (g.change.kind, g.change.title, *{h.case.n for h in g.histories}) for g in group_faults([record])
    }
    assert found == {
        (Kind.FAILURE, "Inaccurate", 3),
        (Kind.KNOWN, "Inaccurate", 16),
        (Kind.FAILURE, "Crash", 63),
    }


@pytest.mark.parametrize("seed", range(12))
def test_on_the_real_suite_the_clauses_account_for_every_failure(make, seed):
    rng = random.Random(seed)
    cases = suite("quick")[seed::3]
    models, fields = rng.sample(cases, 2), ("family", "n", "batch", "dtype", "triangle", "layout", "pivot")
    rules = [[(name, getattr(model, name)) for name in rng.sample(fields, 1 + seed % 3)] for model in models]
    run = []
    for target, own in (("one", rules), ("two", rules[:1])):
        results = [Result(case, Truth.FACTORS, Status.PASS) for case in cases]
        for index, case in enumerate(cases):
            if any(all(getattr(case, name) == value for name, value in rule) for rule in own):
                results[index] = make.failed(results[index])
        run.append(make.record(target=target, results=tuple(results)))
    (group,) = group_faults(run)
    assert len(group.histories) == sum(r.status.is_fault for record in run for r in record.results)
    assert sum(clause.hits for clause in group.clauses) == len(group.histories)
    assert all(0 < clause.hits <= clause.among for clause in group.clauses)
    assert all(sum(record.target in c.targets for c in group.clauses) <= 5 for record in run)
