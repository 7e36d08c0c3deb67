"""A history holds many releases' records as differences, and gives them back whole."""

import math
import shutil
from dataclasses import fields, replace

import pytest

from chol.errors import InputError
from chol_conformance import records
from chol_conformance.__main__ import main
from chol_conformance.comparison import compare
from chol_conformance.model.case import Triangle
from chol_conformance.records import Known, Record, Result, Status, Timing, history


@pytest.fixture
def release(make):
    def build(cuda, edit=None, where=lambda case: True, **fields):
        record = make.record(cuda, edit, where, label=f"CUDA {cuda}", **fields)
        return replace(record, results=tuple(r for r in record.results if r.case.n in (3, 64)))

    return build


def other_bits(result):
    return replace(result, output_digest="other", error=math.inf, distance=1e-7)


@pytest.fixture
def releases(release, make):
    timing = Timing("factor", 8, 64, "float32", Triangle.LOWER, (0.5, 0.25))
    return [
        release("12.6.3", make.failed, lambda case: case.n == 64),
        replace(release("12.6.3"), results=(), timings=(timing,)),
        Record("newer", "quick", "0.1.0", None, "CUDA 12.6.3", unavailable="no such symbol \ud800"),
        release("12.9.1", other_bits, lambda case: case.upper),
        release("13.0.2", lambda result: None, lambda case: case.batch),
        release("13.0.2", target="newer"),
        release("13.10.0", make.failed, lambda case: case.dtype == "float32"),
    ]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("order", [1, -1])
def test_records_come_back_whole_and_a_new_release_changes_no_file(releases, tmp_path, order):
    for label in list(dict.fromkeys(record.label for record in releases))[::order]:
        before = contents(tmp_path)
        (written,) = history.add(tmp_path, [record for record in releases if record.label == label])
        assert contents(tmp_path) == before | {written.name: written.read_bytes()}
    assert history.read(tmp_path) == records.read_all([tmp_path, written]) == releases
    assert records.read_all([tmp_path / "cuda-13.0.2.history.xz"]) == releases[4:6]
    assert history.add(tmp_path, releases) == []


@pytest.mark.parametrize("which", [0, 3, 6])
def test_recording_a_release_again_leaves_the_others_as_they_were(releases, tmp_path, which):
    history.add(tmp_path, releases)
    old = releases[which]
    crashed = tuple(replace(result, status=Status.CRASH) for result in old.results[:5])
    history.add(tmp_path, [replace(old, results=crashed, complete=False)])
    releases[which] = replace(old, results=crashed + old.results[5:])
    assert history.read(tmp_path) == releases


def test_new_bits_keep_every_other_field_of_a_result(release, make, tmp_path):
    def full(result):
        filled = replace(make.failed(result), status=Status.PASS, detail="d", known=Known("k"))
        return other_bits(replace(filled, runs=3, failed_runs=1))

    record = release("12.6.3", full)
    assert all(getattr(record.results[0], field.name) != field.default for field in fields(Result))
    history.add(tmp_path, [record])
    assert history.read(tmp_path) == [record]


def test_a_result_that_does_not_change_is_stored_once(release, tmp_path):
    history.add(tmp_path, [release("12.6.3"), release("12.9.1")])
    first, second = history.read(tmp_path)
    assert all(one is other for one, other in zip(first.results, second.results, strict=True))


def test_the_fast_reader_keeps_every_verdict_and_every_fault_whole(releases, tmp_path):
    history.add(tmp_path, releases)
    for fast, whole in zip(history.read(tmp_path, measurements=False), releases, strict=True):
        assert fast.faults == tuple(result for result in whole.results if result.status.is_fault)
        assert [fast.result(r.case.id).status for r in whole.results] == [r.status for r in whole.results]
        assert fast.result("wishart/n4/single/float32/lower/c") is fast.result("z") is None


def test_a_target_that_would_not_start_does_not_erase_its_record(release, tmp_path):
    history.add(tmp_path, [replace(release("12.6.3"), label="")])
    history.add(tmp_path, [Record("lib", "quick", "0.1.0", None, "CUDA 12.6.3", unavailable="no GPU")])
    assert history.read(tmp_path) == [release("12.6.3")]


def test_what_has_no_place_is_refused_and_nothing_is_written(release, make, tmp_path):
    history.add(tmp_path, [release("12.6.3")])
    before, other_card = contents(tmp_path), release("12.6.3", gpu="A100")
    for record, message in [
        (replace(other_card, results=other_card.results[:3]), "GPU H200, and the new one from A100"),
        (release("12.9.1", shard=(1, 2)), "one shard"),
        (make.record(None), "names no release"),
    ]:
        with pytest.raises(InputError, match=message):
            history.add(tmp_path, [release("13.0.2"), record])
    assert contents(tmp_path) == before


def test_a_missing_exchanged_or_cut_file_is_named(release, make, tmp_path):
    (base,) = history.add(tmp_path / "ours", [release("12.6.3")])
    history.add(base.parent, [release("12.9.1")])
    (foreign,) = history.add(tmp_path / "theirs", [release("12.6.3", make.failed)])
    for spoil, message in [
        (lambda: base.write_bytes(base.read_bytes()[:-9]), "cuda-12.6.3.history.xz is damaged: it is trunc"),
        (base.unlink, "differences from cuda-12.6.3.history.xz, which is missing"),
        (lambda: shutil.copy(foreign, base), "is not the one it was stored with"),
    ]:
        spoil()
        with pytest.raises(InputError, match=message):
            records.read_all([base.parent])


def test_merge_writes_a_history_out_as_plain_records(releases, tmp_path):
    history.add(tmp_path / "in", releases)
    (tmp_path / "in" / "reproducers.json").write_text("not for this reader")
    assert main(["merge", str(tmp_path / "in"), "-o", str(tmp_path / "out")]) == 0
    assert records.read_all([tmp_path / "out"]) == sorted(releases, key=records.file_name)


def test_a_target_that_a_history_holds_on_few_releases_is_no_gap(release, tmp_path):
    given = [release("12.6.3"), release("12.6.3", target="rare"), release("12.9.1")]
    history.add(tmp_path, given)
    assert [gap.target for gap in compare(given).gaps] == ["rare"]
    assert not compare(history.read(tmp_path)).gaps
