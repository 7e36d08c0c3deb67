"""Records as files: `.json`, or the same text compressed as `.json.xz`."""

from __future__ import annotations

import json
import lzma
import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from chol.errors import InputError
from chol_conformance import disk
from chol_conformance.records import history, stored
from chol_conformance.records.documents import END, RESULTS, check_version, damaged, load, opened, validating
from chol_conformance.records.history import BASELINES
from chol_conformance.records.names import file_name
from chol_conformance.records.record import Record, Result
from chol_conformance.records.shards import merge_all
from chol_conformance.records.stored import FORMAT, FORMAT_VERSION

SCHEMA = Path(__file__).with_name("record.schema.json")
SET_ASIDE = ".chol-earlier-"  # the prefix of folders that hold what a command is replacing

_START = json.dumps({"format": FORMAT})[:-1].encode()
_SUFFIXES = (".json", ".json.xz")


class _NotARecordError(InputError):
    """Sound JSON of some other kind."""


def write(record: Record, folder: Path, *, compress: bool = False) -> Path:
    """Store `record` in `folder` atomically, in place of any of the same target, label and shard."""
    document = msgspec.to_builtins(stored.of_record(record))
    results = b",\n".join(map(_line, document.pop("results", ())))
    # A line for each case, so that grep and diff work; and last, so that a running suite can append.
    data = json.dumps(document)[:-1].encode() + RESULTS + results + END
    plain = folder / file_name(record)
    packed = plain.with_name(plain.name + ".xz")
    path, twin = (packed, plain) if compress else (plain, packed)
    disk.write(path, lzma.compress(data, preset=6 | lzma.PRESET_EXTREME) if compress else data)
    if is_record(twin):
        twin.unlink()
    return path


def append(result: Result, path: Path) -> None:
    """Add to an incomplete record that `write` made. A write that fails is taken back."""
    with disk.naming(path), path.open("r+b", buffering=0) as file:
        file.seek(-len(END) - 1, os.SEEK_END)
        separator = b"" if file.read(1) == b"\n" else b",\n"
        end = file.tell()
        pending = separator + _line(msgspec.to_builtins(stored.of_result(result))) + END
        try:
            while pending:
                pending = pending[file.write(pending) :]
        except OSError:
            file.seek(end)
            file.write(END)
            file.truncate()
            raise


def _line(result: dict[str, Any]) -> bytes:
    return json.dumps(result, separators=(",", ":")).encode()


def is_record(path: Path) -> bool:
    """Whether the file opens as every record that chol writes does."""
    try:
        with opened(path) as file:
            return file.read(len(_START)) == _START
    except (OSError, EOFError, lzma.LZMAError):
        return False


def read(path: Path) -> Record:
    """The record in `path`. Raises `InputError` if it is damaged, or newer than this release can read."""
    if path.parent == BASELINES and not path.exists():  # each shipped record once had a file of its own
        for record in history.read():
            if path.name == f"{file_name(record)}.xz":
                return record
    if history.is_release(path):
        raise InputError(f"{path} holds a whole release's records. `records.read_all` reads it.")
    document = load(path)
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise _NotARecordError(f"{path} is not a record. `chol-conformance run -o DIR` writes records.")
    check_version(path, document, "record", FORMAT_VERSION)
    with validating(path):
        record = stored.to_record(msgspec.convert(document, stored.Record))
    if problem := _contradiction(record):
        raise damaged(path, problem)
    if not record.complete:  # a killed run leaves its results in the order in which they finished
        record = replace(record, results=tuple(sorted(record.results, key=lambda result: result.case.id)))
    return replace(record, source=path)


def read_all(paths: Iterable[Path]) -> list[Record]:
    """The records in the given files and under the given folders, in that order, with shards merged."""
    found: dict[tuple[Path, str], Record] = {}
    for path in paths:
        for record in _read_folder(path) if path.is_dir() else _read_file(path):
            found.setdefault(((record.source or path).resolve(), file_name(record)), record)
    return merge_all(found.values())


def _read_file(path: Path) -> list[Record]:
    if history.is_release(path) and path.exists():
        return [record for record in history.read(path.parent) if record.source == path]
    return [read(path)]


def _read_folder(folder: Path) -> list[Record]:
    files = [path for path in sorted(folder.rglob("*.*")) if not _is_passed_over(path, folder)]
    histories = dict.fromkeys(path.parent for path in files if history.is_release(path))
    records = [record for parent in histories for record in history.read(parent)]
    for path in files:
        reproducers = path.parent in histories and path.name.startswith("reproducers")
        if path.name.endswith(_SUFFIXES) and not reproducers:
            try:
                records.append(read(path))
            except _NotARecordError as error:
                if _mentions_results(path):
                    raise damaged(path, "it has results but does not name the record format") from error
    if not records:
        raise InputError(f"{folder} holds no records. `chol-conformance run -o DIR` writes them.")
    return records


def _is_passed_over(path: Path, folder: Path) -> bool:
    set_aside = path.parent != folder and path.parent.name.startswith(SET_ASIDE)
    return set_aside or path.name.startswith(".") or path.is_dir()


def _mentions_results(path: Path) -> bool:
    document = load(path)
    return isinstance(document, dict) and {"chol_version", "target", "results"} <= document.keys()


def _contradiction(record: Record) -> str | None:
    """What is wrong with a record whose every field has the right type."""
    if record.shard and not 1 <= record.shard[0] <= record.shard[1] <= 100_000:
        return "there is no shard {} of {}".format(*record.shard)
    for case, count in Counter(result.case for result in record.results).most_common(1):
        if count > 1:
            return f"it holds {count} results for {case.id}"
    return None
