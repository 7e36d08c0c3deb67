import json
import lzma
import math
from dataclasses import MISSING, fields, replace

import msgspec
import pytest

from chol.errors import InputError
from chol_conformance import records
from chol_conformance.__main__ import main
from chol_conformance.cases.case import Triangle
from chol_conformance.records import Environment, Known, Library, Record, Status, Timing, stored

SCHEMA = json.loads(records.SCHEMA.read_text())


@pytest.fixture
def record(make):
    def edit(result):
        return replace(make.failed(result), error=math.inf, known=Known("é\n\0\ud800"), runs=3, failed_runs=1)

    timing = Timing("factor", 8, 64, "float32", Triangle.LOWER, (0.5, 0.25))
    return make.record(edit=edit, where=lambda case: case.n == 64, label="CUDA 12.6.3", timings=(timing,))


def shards_of(record, count):
    return [replace(record, results=record.results[i::count], shard=(i + 1, count)) for i in range(count)]


@pytest.mark.parametrize("compress", [False, True])
def test_a_record_reads_back_as_it_was_written(record, tmp_path, compress):
    assert records.read(records.write(record, tmp_path, compress=compress)) == record


def test_writing_compressed_replaces_the_plain_file(record, tmp_path):
    records.write(record, tmp_path)
    records.write(record, tmp_path, compress=True)
    assert [path.name for path in tmp_path.iterdir()] == ["lib_cuda-12.6.3.json.xz"]


def test_names_stay_in_the_folder_and_apart(make, tmp_path):
    names = ["../a.py:f", "..\\a.py:f", "a.py:F", "a.py:f", "a.py-f", "行列", "x" * 400, "x" * 401]
    paths = {records.write(make.record(target=name, label=name), tmp_path) for name in names}
    assert len({path.name.lower() for path in paths}) == len(names)
    assert {path.parent for path in paths} == {tmp_path}


def test_the_schema_accepts_written_records_and_refuses_a_wrong_status(record, tmp_path):
    jsonschema = pytest.importorskip("jsonschema")
    unavailable = Record("lib", "quick", "0.1.0", None, unavailable="no such release", shard=(1, 2))
    for each in (unavailable, replace(record, results=record.results[::7])):
        document = json.loads(records.write(each, tmp_path).read_text())
        jsonschema.validate(document, SCHEMA)
    document["results"][0]["status"] = "fine"
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(document, SCHEMA)


def test_the_schema_is_that_of_the_stored_format():
    """To renew it: python -m chol_conformance.records.stored > record.schema.json"""
    generated = json.loads(json.dumps(stored.schema()))
    assert generated["properties"].keys() == SCHEMA["properties"].keys()
    assert generated["$defs"]["Result"] == SCHEMA["$defs"]["Result"]
    assert {name: each.get("properties", {}).keys() for name, each in generated["$defs"].items()} == {
        name: each.get("properties", {}).keys() for name, each in SCHEMA["$defs"].items()
    }


def test_every_field_of_a_record_is_stored_with_its_default():
    for kind in stored.Stored.__subclasses__():
        if kind.__module__ == stored.__name__:
            ours = {f.name: f.default for f in fields(getattr(records, kind.__name__)) if f.compare}
            theirs = {f.name: f.default for f in msgspec.structs.fields(kind)}
            assert ours.keys() ^ theirs.keys() == ({"format", "version"} if kind is stored.Record else set())
            assert all(theirs[name] == default for name, default in ours.items() if default is not MISSING)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2, "novel": 1', "has record format 2.*Upgrade chol"),
        ('"version": 1', '"version": "1"', "no format version"),
        ('"format": "chol-conformance-record"', '"format": "other"', "is not a record"),
        ('"status":"pass"', '"status":"fine"', r"'fine', at `results\[0\].status"),
        ('"status":"pass",', "", r"missing required field `status`, at `results\[0\]"),
        ('"status":"pass"', '"status":"pass","colour":1', "unknown field `colour`"),
        ('"runs":3', '"runs":true', r"Expected `int`, got `bool`, at `results\[\d+\].runs"),
        ('"runs":3', '"runs":1' + "0" * 400, "`int` <= .*runs"),
        ('"error":"inf"', '"error":[]', "got `array`, at .*error"),
        ('"info":[[0,128]]', '"info":[[0]]', r"length 2.*behaviour.info\[0\]"),
        ('"case":"nan-pivot@128', '"case":"//', "'//.* is not a case id"),
        ("complex128/upper", "complex128/lower", "2 results for nan-pivot@128"),
        ("[0.5, 0.25]", "[0.5, 0]", r"> 0.0, at `timings\[0\].seconds\[1\]"),
        ('"suite"', '"shard": [3, 2], "suite"', "no shard 3 of 2"),
        ('"suite"', '"\\ud800": 1, "suite"', "damaged"),
        ('"suite":', '"suite"', "not JSON at line 1"),
    ],
)
def test_damage_is_named_with_its_place(record, tmp_path, old, new, message):
    path = records.write(record, tmp_path)
    path.write_text(path.read_text().replace(old, new, 1))
    with pytest.raises(InputError, match=message) as caught:
        records.read(path)
    assert str(path) in str(caught.value)


@pytest.mark.parametrize("compress", [False, True])
def test_a_record_cut_anywhere_is_truncated(record, tmp_path, compress):
    path = records.write(replace(record, results=record.results[:2]), tmp_path, compress=compress)
    data = path.read_bytes().rstrip(b"\n")
    for length in range(1, len(data), 7):
        path.write_bytes(data[:length])
        with pytest.raises(InputError, match="truncated"):
            records.read_all([tmp_path])


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.json", b"", "it is empty"),
        ("a.json", b"\x80\x81\x82", "not JSON"),
        ("a.json", b"[" * 100_000, "not JSON|truncated"),
        ("a.json", b"[]", "not a record"),
        ("a.json.xz", b"plain text that is long enough", "not sound xz"),
        ("a.json.xz", lzma.compress(b"null"), "not a record"),
    ],
    ids=range(6),
)
def test_other_files_get_a_message(tmp_path, name, data, message):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InputError, match=message):
        records.read(tmp_path / name)


def test_a_folder_may_hold_other_json_but_must_hold_a_record(record, tmp_path):
    (tmp_path / "notes.json").write_text("{}")
    with pytest.raises(InputError, match="holds no records"):
        records.read_all([tmp_path])
    path = records.write(record, tmp_path / "deep")
    assert records.read_all([tmp_path, path]) == [record]


def test_shards_merge_into_the_record_of_one_run(make, tmp_path):
    whole = make.record()
    for shard in reversed(shards_of(whole, 3)):
        records.write(shard, tmp_path / f"job-{4 - shard.shard[0]}")
    assert records.read_all([tmp_path]) == [whole]


def test_the_shards_of_two_runs_are_kept_apart_by_their_folders(make, tmp_path):
    old, new = make.record(), make.record(edit=make.failed)
    for folder, shard in [("old", shards_of(old, 2)[0]), *(("new", shard) for shard in shards_of(new, 2))]:
        records.write(shard, tmp_path / folder)
    first, second = records.read_all([tmp_path / "old", tmp_path / "new"])
    assert (first.missing_shards, second) == ((2,), new)


def test_an_absent_or_unavailable_shard_leaves_the_record_incomplete(make):
    first, second, _ = shards_of(make.record(), 3)
    merged = records.merge([first, replace(second, results=(), environment=None, unavailable="no GPU")])
    assert (merged.complete, merged.gap) == (False, "missing shards: 2, 3")


def test_shards_may_differ_in_libraries_loaded_on_first_use(make):
    libraries = (Library("openblas", "0.3.31", "numpy"), Library("openblas", "0.3.30", "scipy"))
    shards = [
        replace(
            shard,
            environment=Environment("3", "linux", libraries[:i]),
        )
        for i, shard in enumerate(shards_of(make.record(), 2), 1)
    ]
    assert records.merge(shards).environment.libraries == libraries


def test_shards_of_different_runs_are_refused(make):
    first, second = shards_of(make.record(), 2)
    newer = replace(second.environment, libraries=(Library("cusolver", "99"),))
    for other, message in [
        (first, "the same shard"),
        (replace(second, shard=(2, 3)), "number of shards"),
        (replace(second, environment=newer), "cusolver version"),
        (replace(second, results=first.results), "overlap"),
    ]:
        with pytest.raises(InputError, match=message):
            records.merge([first, other])


def test_the_merge_command_compresses_and_exits_3_until_every_shard_is_there(make, tmp_path):
    whole, command = make.record(), ["merge", str(tmp_path / "in"), "-o", str(tmp_path / "out"), "--compress"]
    for shard, code in zip(shards_of(whole, 2), (3, 0), strict=True):
        records.write(shard, tmp_path / "in")
        assert main(command) == code
    assert records.read(tmp_path / "out" / "lib.json.xz") == whole


def test_a_real_run_fits_the_schema_and_its_shards_merge_into_it(tmp_path):
    jsonschema = pytest.importorskip("jsonschema")
    command = ["run", "--target", "numpy", "--no-known-faults", "-k", "/n3/", "-o"]
    main([*command, str(tmp_path / "whole")])
    for shard in ("1/2", "2/2"):
        main([*command, str(tmp_path / "parts" / shard[0]), "--shard", shard])
    (whole,) = records.read_all([tmp_path / "whole"])
    assert {result.status for result in whole.results} >= {Status.PASS, Status.UNSUPPORTED}
    jsonschema.validate(json.loads(whole.source.read_text()), SCHEMA)
    assert records.read_all([tmp_path / "parts"]) == [whole]
