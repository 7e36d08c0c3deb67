"""From records to faults, their releases and harm, and the safest release."""

from dataclasses import replace

import pytest

from chol.cuda import pins
from chol_conformance import advice
from chol_conformance.advice import Choice, Harm, Presence, Span, choice, known
from chol_conformance.model.case import Case, Truth
from chol_conformance.records import Behaviour, Finding, Library, Result, Status
from chol_conformance.records.reproducers import Reproducer
from chol_wheels.symbols import gaps

LU, NAN, QR = "getrf-drops-nan", "potrf-misses-nan", "geqrf-batched-range"
BATCH, ORDER, NOVEL = "xsyev-batched-fails-large-batch", "syevd-unsorted", "cusolver-getrf-lu-accuracy"


def derive(*releases, reproducers=()):
    return advice.derive([record for each in releases for record in each], reproducers=reproducers)


def test_a_fault_that_comes_back_has_two_spans_whose_edges_name_the_unrecorded_releases(recorded):
    found = derive(recorded("12.9.0", LU), recorded("12.0.0", LU), recorded("12.1.1"), recorded("12.8.2"))
    (fault,) = found.faults
    assert fault.spans == (
        Span("12.0.0", "12.0.0", None, "12.1.1", (), ("12.0.1", "12.1.0")),
        Span("12.9.0", "12.9.0", "12.8.2", None),
    )
    assert fault.history == (
        "from 12.0.0 or earlier, fixed in 12.1.1 (or in unrecorded 12.0.1, 12.1.0); again from 12.9.0"
    )
    assert [each.versions for each in known.expectations(found) if each.reason == fault.summary] == [
        "<11.4.5.107",
        ">11.7.3.90",
    ]


def test_releases_with_the_same_two_libraries_are_one(recorded):
    found = derive(recorded("12.3.1", LU), recorded("12.4.0"))
    assert found.releases == ("12.3.2", "12.4.0")
    assert found.faults[0].spans[0].unrecorded_after == ()
    assert not {"12.3.1", "12.3.2"} & set(found.safest()[12].unrecorded)


def test_a_pairing_that_no_release_shipped_speaks_for_no_release(recorded):
    libraries = Library("cusolver", "12.2.6.9"), Library("cublas", "13.1.0.3")
    mixed = [
        replace(r, label="", environment=replace(r.environment, libraries=libraries))
        for r in recorded("13.3.1")
    ]
    found = derive(recorded("13.0.2", LU), mixed)
    assert found.safest()[13].release == "13.0.2"
    assert found.faults[0].spans[0].first_good is None


def test_a_fault_is_cleared_only_by_running_its_cases_on_the_chip_that_showed_it(recorded):
    (fault,) = derive(
        recorded("12.0.0", LU),
        recorded("12.1.1", without=[LU]),
        recorded("12.2.2", gpu="NVIDIA A100"),
        recorded("12.4.1", lacking=[LU]),
        recorded("12.6.3", gpu="NVIDIA H200"),
    ).faults
    assert list(fault.presence.values()) == ["seen", "untested", "untested", "no-routine", "not-seen"]


def test_a_fault_on_any_card_counts_against_the_release(recorded):
    (fault,) = derive(recorded("12.6.3"), recorded("12.6.3", LU, gpu="NVIDIA A100")).faults
    assert fault.at("12.6.3") is Presence.SEEN


def test_a_result_that_no_declaration_covers_is_a_fault_of_its_own(recorded):
    records = recorded("12.6.3", LU, NOVEL)
    found = derive(records)
    assert {fault.id: fault.declared for fault in found.faults} == {LU: True, NOVEL: False}
    assert {found.of(r.target, result).id for r in records for result in r.faults} == {LU, NOVEL}


def test_a_declared_fault_with_one_more_failed_check_is_news(recorded):
    record = next(each for each in recorded("12.6.3", LU) if each.faults)
    (result,) = record.faults
    worse = replace(result, findings=(*result.findings, Finding("out-of-bounds", "a write", "none")))
    assert not derive([replace(record, results=(worse,))]).faults[0].declared


def test_no_declaration_covers_chol_or_a_users_function_and_neither_counts_against_a_release(recorded):
    record = next(each for each in recorded("12.6.3", NAN) if each.faults)
    found = derive([replace(record, target=name) for name in ("chol-cuda", "a.py:f", "a/py:f")])
    assert len({fault.id for fault in found.faults}) == 3
    assert not any(fault.declared or fault.nvidia for fault in found.faults)


@pytest.mark.parametrize(
    ("checks", "evidence", "harm"),
    [
        (["missed-failure"], {}, Harm.SILENT),
        (["accuracy"], {"error": 1e4}, Harm.SILENT),
        (["accuracy"], {"error": 1.5}, Harm.BLEMISH),
        (["pivoting", "accuracy"], {"error": 1e4}, Harm.SILENT),
        (["false-failure", "non-finite"], {}, Harm.FAILURE),
        (["non-finite"], {"behaviour": Behaviour(failed_members=1)}, Harm.SILENT),
        (["non-finite"], {"behaviour": Behaviour(failed_members=2)}, Harm.FAILURE),
        (["wrong-pivot"], {}, Harm.BLEMISH),
        (["diagonal: L[1, 1] = 1.01+3.3e-19j in member [0]"], {}, Harm.BLEMISH),
        (["diagonal: L[1, 1] = -1.01+0j in member [0]"], {}, Harm.SILENT),
        ([], {"status": Status.CRASH}, Harm.FAILURE),
    ],
)
def test_harm_follows_from_what_the_caller_gets(checks, evidence, harm):
    findings = tuple(Finding(*each.partition(": ")[::2], "") for each in checks)
    result = Result(Case("wishart", 3, (2,)), Truth.FACTORS, Status.FAIL, findings=findings)
    assert advice.harm_of(replace(result, **evidence)) is harm


@pytest.mark.parametrize(
    ("case", "status", "check", "harm"),
    [
        ("lu:general/n0/single/float32/full/c", Status.FAIL, "exception", Harm.BLEMISH),
        ("lu:general/n3x0/b3/float64/full/c", Status.FAIL, "false-failure", Harm.BLEMISH),
        ("lu:general/n0x3/single/float32/full/c", Status.FAIL, "exception", Harm.BLEMISH),
        ("lu:general/n1/single/float32/full/c", Status.FAIL, "exception", Harm.FAILURE),
        ("lu:general/n0/single/float32/full/c", Status.CRASH, None, Harm.FAILURE),
        ("lu:general/n0/single/float32/full/c", Status.FAIL, "out-of-bounds", Harm.SILENT),
    ],
)
def test_an_error_for_an_empty_matrix_is_a_blemish_but_a_crash_or_a_stray_write_is_not(
    case, status, check, harm
):
    findings = (Finding(check, "this", "that"),) if check else ()
    assert advice.harm_of(Result(Case.parse(case), Truth.FACTORS, status, findings=findings)) is harm


@pytest.mark.parametrize(
    ("old", "new", "beaten"),
    [
        ({"faults": [LU, NAN]}, {"faults": [NAN]}, True),
        ({"faults": [LU, NAN]}, {"faults": [QR]}, False),
        ({"faults": [LU]}, {"faults": [ORDER]}, True),
        ({"faults": [ORDER]}, {}, False),
        ({"faults": [LU]}, {"without": [LU]}, False),
        ({"faults": [LU]}, {"without": [NAN]}, False),
        ({"faults": [BATCH]}, {"lacking": [BATCH]}, False),
        ({"faults": [LU], "lacking": [BATCH]}, {"faults": [BATCH]}, False),
        ({"faults": [LU]}, {"lacking": [BATCH]}, True),
    ],
)
def test_a_release_is_beaten_only_by_fewer_harmful_faults_and_no_new_one(recorded, old, new, beaten):
    def of(release, faults=(), **others):
        return recorded(release, *faults, **others)

    found = derive(of("12.4.1", **old), of("12.9.1", **new), recorded("13.0.2", LU, NAN, QR, BATCH))
    assert choice.beats(found.nvidia, "12.9.1", "12.4.1") is beaten
    assert not choice.beats(found.nvidia, "12.9.1", "13.0.2")


def test_the_safest_release_has_the_fewest_silent_faults_and_need_not_be_the_newest(recorded):
    found = derive(recorded("12.1.1", BATCH), recorded("12.4.1", BATCH, ORDER), recorded("12.9.1", LU))
    (best,) = found.safest().values()
    assert (best.release, best.equals) == ("12.1.1", ("12.4.1",))
    assert [fault.id for fault in best.remaining] == [BATCH]
    assert [fault.id for fault in best.avoided] == [LU, ORDER]


def test_a_reproducer_must_be_of_the_fault_and_have_failed_where_it_was_seen(recorded):
    case = "lu:nan-below@2/n3/single/float32/full/c"
    right = Reproducer("cusolver-getrf", case, "missed-failure", "", ("CUDA 12.0.0",))
    wrong = [replace(right, failed_on=("CUDA 12.1.1",)), replace(right, cause="crash")]
    history = recorded("12.0.0", LU), recorded("12.1.1")
    assert derive(*history, reproducers=wrong).faults[0].reproducer is None
    assert derive(*history, reproducers=[*wrong, right]).faults[0].reproducer is right


def test_the_pin_of_every_release_loads():
    for release in pins.releases():
        pin = Choice(release, (), (), (), ())
        assert gaps.check(pin.pin.split()) == gaps.check(pin.wheels) == [], release
