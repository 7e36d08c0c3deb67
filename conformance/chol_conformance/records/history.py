"""A history: the records of many releases, in a folder with one small file for each release.

A record is stored as its differences from the most alike of the same target, so a new release adds one file
and changes no other.
"""

from __future__ import annotations

import hashlib
import json
import lzma
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Literal

import msgspec

from chol.errors import InputError
from chol_conformance import disk
from chol_conformance.records import differences
from chol_conformance.records.differences import Base, Differences, Results
from chol_conformance.records.documents import check_version, damaged, load, validating
from chol_conformance.records.names import slug
from chol_conformance.records.record import Environment, Record
from chol_conformance.records.stored import Stored

BASELINES = Path(__file__).parents[1] / "baselines"

_SUFFIX = ".history.xz"
_Key = tuple[str, str, bool]  # the release's file, the target, and whether the record holds only timings


class _Release(Stored):
    format: Literal["chol-conformance-history"]
    version: Literal[1]
    records: tuple[Differences, ...]


def is_release(path: Path) -> bool:
    return path.name.endswith(_SUFFIX) and not path.name.startswith(".")


def read(folder: Path = BASELINES, *, measurements: bool = True) -> list[Record]:
    """The records of the history in `folder`, in release order. A result that does not change is shared.

    Without `measurements`, which is faster, passing results lack `output_digest`, `error` and `distance`.
    """
    history = _History(folder, measurements=measurements)
    if not history.stored:
        raise InputError(f"{folder} holds no history: no file there is named *{_SUFFIX}.")
    return [history.open(key)[0] for key in history.stored]


def add(folder: Path, records: Iterable[Record]) -> list[Path]:
    """Add records to the history in `folder`, under their labels, and give the files that were written.

    Where a release already has a record of the target, the new one stands for the cases that it has.
    """
    history = _History(folder, measurements=True)
    held = {key: history.open(key)[0] for key in history.stored}
    new = dict(held)
    for record in map(_prepared, records):
        key = (slug(record.label) + _SUFFIX, record.target, bool(record.timings) and not record.results)
        new[key] = _updated(new[key], record) if key in new else record
    changed = {key for key, record in new.items() if record != held.get(key)}
    bases = {key: _base_of(key, each) for key, each in history.stored.items()}
    stale = sorted(changed | {key for key, base in bases.items() if base in changed}, key=_order)
    checksums = {key: _checksum(new[key]) if key in changed else history.stored[key].checksum for key in new}
    bases |= dict.fromkeys(stale)
    for key in stale:
        bases[key] = base = _most_alike(key, new, bases)
        before = {result.case.id: result for result in new[base].results} if base else {}
        named = Base(base[0], checksums[base]) if base else None
        history.stored[key] = differences.between(before, new[key], checksums[key], named)
    packed = {folder / file: history.pack(file) for file in dict.fromkeys(key[0] for key in stale)}
    return _write_together(packed)


class _History:
    def __init__(self, folder: Path, *, measurements: bool) -> None:
        self._folder, self._measurements = folder, measurements
        found = {
            (path.name, each.record.target, _only_timings(each)): each
            for path in filter(is_release, folder.glob("*"))
            for each in _load(path).records
        }
        self.stored = {key: found[key] for key in sorted(found, key=_order)}
        self._opened: dict[_Key, tuple[Record, Results] | None] = {}

    def open(self, key: _Key) -> tuple[Record, Results]:
        path, each = self._folder / key[0], self.stored[key]
        if key not in self._opened:
            self._opened[key] = None
            before: Results = {}
            if each.base and (base := _base_of(key, each)):
                if base not in self.stored or self.stored[base].checksum != each.base.checksum:
                    raise InputError(
                        f"{path} is stored as differences from {each.base.file}, which is missing or is not "
                        "the one it was stored with. Restore the folder as a whole."
                    )
                before = self.open(base)[1]
            with validating(path):
                record, results = differences.apply(before, each, measurements=self._measurements)
            self._opened[key] = replace(record, source=path), results
        if (opened := self._opened[key]) is None:
            raise damaged(path, "it is stored as differences from itself")
        return opened

    def pack(self, file: str) -> bytes:
        records = tuple(self.stored[key] for key in sorted(self.stored) if key[0] == file)
        document = msgspec.to_builtins(_Release("chol-conformance-history", 1, records))
        text = json.dumps(document, separators=(",", ":"))
        return lzma.compress(text.encode(), preset=6 | lzma.PRESET_EXTREME)


def _load(path: Path) -> _Release:
    document = load(path)
    if isinstance(document, dict):
        check_version(path, document, "history", 1)
    with validating(path):
        return msgspec.convert(document, _Release)


def _only_timings(each: Differences) -> bool:
    return bool(each.record.timings) and not each.record.results and not each.base


def _base_of(key: _Key, each: Differences) -> _Key | None:
    return (each.base.file, *key[1:]) if each.base else None


def _checksum(record: Record) -> str:
    return hashlib.sha256(ascii(record.results).encode()).hexdigest()[:12]


def _order(key: _Key) -> tuple[list[int], _Key]:
    return [int(digits) for digits in re.findall(r"[0-9]+", key[0])], key


def _prepared(record: Record) -> Record:
    name = record.source or f"the record of {record.target}"
    if record.shard:
        raise InputError(f"{name} is one shard of a run. Merge the shards before adding them to a history.")
    cuda = record.environment and record.environment.cuda
    if not record.label and not cuda:
        raise InputError(f"{name} names no release, so it has no place in a history. Run it with --label.")
    results = {result.case.id: result for result in record.results}
    return replace(
        record, label=record.label or f"CUDA {cuda}", results=tuple(results[id] for id in sorted(results))
    )


def _updated(old: Record, new: Record) -> Record:
    """`new`, with the cases and timed calls that only `old` has."""
    if new.environment is None and not new.results and (old.results or old.timings):
        return old
    cases = {result.case for result in new.results}
    calls = {replace(timing, seconds=()) for timing in new.timings}
    results = [result for result in old.results if result.case not in cases]
    timings = [timing for timing in old.timings if replace(timing, seconds=()) not in calls]
    if not results and not timings:
        return new
    for what, was, now in zip(("GPU", "cuSOLVER"), _hardware(old), _hardware(new), strict=True):
        if was and now and was != now:
            raise InputError(
                f"the history's record of {new.target} on {new.label} is from the {what} {was}, and the new "
                f"one from {now}. A record cannot hold both: run the {len(results) + len(timings):,} cases "
                "that only the old one has too, or give the new one another label."
            )
    fuller = old if new.gap else new
    return replace(
        new,
        environment=_with_libraries(new.environment, old.environment),
        results=tuple(sorted((*results, *new.results), key=lambda result: result.case.id)),
        timings=(*timings, *new.timings),
        complete=fuller.complete,
        missing_shards=fuller.missing_shards,
        unavailable=fuller.unavailable,
    )


def _with_libraries(new: Environment | None, old: Environment | None) -> Environment | None:
    """A run of a few cases may not have loaded every library."""
    if new is None or old is None:
        return new or old
    names = {library.name for library in new.libraries}
    others = (library for library in old.libraries if library.name not in names)
    return replace(new, libraries=(*new.libraries, *others), cuda=new.cuda or old.cuda)


def _hardware(record: Record) -> tuple[str | None, str | None]:
    found = record.environment
    return (found.gpu, found.cusolver) if found else (None, None)


def _most_alike(key: _Key, records: dict[_Key, Record], bases: dict[_Key, _Key | None]) -> _Key | None:
    """The target's record that shares the most results, among those that do not rest on this one."""

    def chain(link: _Key | None) -> Iterator[_Key]:
        while link:
            yield link
            link = bases[link]

    def likeness(other: _Key) -> int:
        return sum((r.input_digest, r.output_digest, r.status) in marks for r in records[other].results)

    marks = {(result.input_digest, result.output_digest, result.status) for result in records[key].results}
    others = [o for o in records if o[1:] == key[1:] and records[o].results and key not in chain(o)]
    return max(sorted(others, key=_order), key=likeness, default=None) if marks else None


def _write_together(files: dict[Path, bytes]) -> list[Path]:
    """The files rest on one another, so none is replaced until all are on the disk."""
    drafts = {path: path.with_name(f".{path.name}") for path in files}
    try:
        for path, data in files.items():
            disk.write(drafts[path], data)
        for path, draft in drafts.items():
            with disk.naming(path):
                draft.replace(path)
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)
    return list(files)
