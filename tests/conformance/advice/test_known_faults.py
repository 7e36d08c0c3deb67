"""The declared faults cover the shipped history, and what is generated from them is current."""

import itertools
from pathlib import Path

import numpy as np
import pytest

from chol.cuda import pins
from chol_conformance import advice, cases, expectations, targets
from chol_conformance.advice import Harm, Presence, declarations, derivation, known, page
from chol_conformance.model.case import Case
from chol_conformance.records import Environment, Library, Status
from chol_conformance.run import try_case
from chol_conformance.worker import Worker

REGENERATE = "run `python -m chol_conformance.advice`"


def environment_of(release):
    libraries = (Library(name, version) for name, version in pins.releases()[release].items())
    others = Library("openblas", "0.3.30"), Library("scipy", "1.18.1"), Library("mlx", "0.32.0")
    return Environment("3.12", "linux", (*libraries, *others), release)


def known_on(release, target):
    return [e for e in expectations.known_faults(target) if e.applies(target, environment_of(release))]


@pytest.fixture(scope="module")
def every_id():
    return [case.id for name in ("full", "huge") for case in cases.suite(name, "all")]


@pytest.mark.parametrize("declaration", declarations.declared(), ids=lambda each: each.id)
def test_a_declaration_names_other_libraries_real_cases_and_particular_checks(declaration, every_id):
    for pattern in declaration.patterns:
        named = [target for target in targets.catalog() if pattern.names_target(target.name)]
        assert named
        assert all(target.library != "chol" for target in named)
        assert "*" not in pattern.check
        assert any(map(pattern.names_case, every_id))
    if declaration.example:
        assert declaration.seen
        assert declaration.patterns[0].names_case(declaration.example.id)


def test_every_faulty_result_in_the_history_belongs_to_exactly_one_declared_fault():
    faulty = [(record, result) for record in derivation.history() for result in record.faults]
    assert faulty
    for record, result in faulty:
        owners = [each.id for each in declarations.covering(record.target, record.environment, result)]
        assert len(owners) == 1, (record.target, record.label, result.case.id, result.cause, owners)


def test_recorded_faults_have_reproducers_that_failed_on_a_release_that_has_them(advise):
    faults = advice.shipped().faults
    assert [fault.id for fault in faults if not fault.reproducer] == []
    for fault in faults:
        assert Presence.SEEN in map(fault.at, derivation.failing_releases(fault.reproducer))
        compile(fault.reproducer.source, fault.id, "exec")
    assert advise("--script", faults[0].id).out == faults[0].reproducer.source


def test_the_stored_known_faults_and_their_page_are_current():
    assert expectations.read(targets.KNOWN_FAULTS) == tuple(known.expectations(advice.shipped())), REGENERATE
    written = (Path(__file__).parents[3] / "docs/known-faults.md").read_text()
    assert written == page.render(advice.shipped()), REGENERATE


def test_a_fault_is_known_where_it_was_seen_and_not_in_a_release_that_fixes_it():
    fixes = 0
    for fault in advice.shipped().nvidia:
        for release, presence in fault.presence.items():
            marked = expectations.mark(fault.result, known_on(release, fault.target)).known
            if presence is Presence.SEEN:
                assert marked.reason == fault.summary
            elif release in (span.first_good for span in fault.spans):
                fixes += 1
                assert marked is None, (fault.id, release)
    assert fixes


def test_what_release_0_1_counted_as_known_stays_known(every_id):
    names = [target.name for target in targets.catalog()]
    for old in expectations.read(Path(__file__).with_name("known_in_0_1.toml")):
        named = list(filter(old.names_case, every_id))
        for target in filter(old.names_target, names):
            releases = [r for r in pins.releases() if old.applies(target, environment_of(r))]
            for entries in {tuple(known_on(release, target)) for release in releases}:
                for case, check in itertools.product(named, old.check):
                    assert any(e.names_check(check) and e.names_case(case) for e in entries), (target, case)


def test_the_suite_and_numpy_itself_agree_about_a_nan_pivot():
    try:
        np.linalg.cholesky([[np.nan]])
        expected = Status.FAIL
    except np.linalg.LinAlgError:
        expected = Status.PASS
    with Worker(targets.resolve("numpy")) as worker:
        assert try_case(worker, Case("nan-pivot", 1, pivot=1)).result.status is expected


def test_the_history_places_lus_dropped_nan_exactly():
    (fault,) = (each for each in advice.shipped().faults if each.id == "getrf-drops-nan")
    assert fault.spans == (advice.Span("12.8.0", "13.3.0", "12.6.3", "13.3.1"),)


def test_each_majors_recommended_pin_passes(advise):
    for best in advice.shipped().safest().values():
        assert advise(*best.pin.split()).code == 0


def test_a_dtype_chooses_among_the_faults_but_changes_no_faults_releases(advise):
    """In float64, the one case that shows the shift fails to execute on CUDA 12."""
    answer = advise("cuda", "--dtype", "float64", "--operation", "svd", "--json").answer
    assert [pin["major"] for pin in answer["pins"]] == [12, 13]
    assert "12.5.1" in {each["id"]: each["seen_in"] for each in answer["faults"]}["xgesvdp-shifts-values"]


def test_a_dtype_is_not_cleared_by_smaller_matrices_than_those_that_fail(advise):
    assert "gesvdj-does-not-converge" in advise("cuda==13.3.1", "--dtype", "complex128", "--json").faults
    assert "getrf-batched-complex-range" not in advise("cuda==13.3.1", "--dtype", "float32", "--json").faults


def test_the_readme_names_each_majors_safest_release_and_what_is_left_in_it():
    readme = (Path(__file__).parents[3] / "README.md").read_text()
    for major, best in advice.shipped().safest().items():
        harms = [fault.harm for fault in best.remaining]
        pin = best.release + "".join(f", which lacks `{routine}`" for routine in best.lacks)
        assert (
            f"| CUDA {major} | {pin} | {harms.count(Harm.SILENT)} | {harms.count(Harm.FAILURE)} |" in readme
        )
