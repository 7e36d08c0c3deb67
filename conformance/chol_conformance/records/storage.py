"""Records as files: `.json`, or the same text compressed as `.json.xz`."""

from __future__ import annotations

import hashlib
import json
import lzma
import os
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from io import BufferedIOBase
from pathlib import Path
from typing import Any

from chol.errors import InputError
from chol_conformance import disk
from chol_conformance.records.codec import DecodeError, decoder, encode
from chol_conformance.records.record import Record, Result
from chol_conformance.records.shards import merge_all

FORMAT = "chol-conformance-record"
FORMAT_VERSION = 1
SCHEMA = Path(__file__).with_name("record.schema.json")
BASELINES = Path(__file__).parents[1] / "baselines"
SET_ASIDE = ".chol-earlier-"  # the prefix of folders that hold what a command is replacing

_START = json.dumps({"format": FORMAT})[:-1].encode()
_RESULTS = b',\n"results": [\n'
_END = b"\n]}\n"
_SUFFIXES = (".json", ".json.xz")
_MAX_BYTES = 256 << 20  # about a hundred full records; a small compressed file must not exhaust memory


class _NotARecordError(InputError):
    """Sound JSON of some other kind."""


def file_name(record: Record) -> str:
    """A name that is safe on every file system, and differs between targets, labels and shards."""
    return _name(record.target, record.label, bool(record.timings) and not record.results, record.shard)


def timings_file_name(target: str, label: str) -> str:
    return _name(target, label, True, None)


def _name(target: str, label: str, only_timings: bool, shard: tuple[int, int] | None) -> str:
    parts = [_slug(target)]
    if label:
        parts.append(_slug(label))
    if only_timings:
        parts.append("timings")
    if shard:
        parts.append("shard{}of{}".format(*shard))
    return "_".join(parts) + ".json"


def _slug(text: str) -> str:
    """`text` itself if it is plain; or else its readable part and a hash, which keeps unlike texts apart."""
    slug = re.sub(r"[^a-z0-9.]+", "-", text.lower())[-60:].strip("-.")
    if slug == text.replace("CUDA ", "cuda-"):
        return slug
    return f"{slug}-{hashlib.sha256(text.encode(errors='backslashreplace')).hexdigest()[:6]}".lstrip("-")


def write(record: Record, folder: Path, *, compress: bool = False) -> Path:
    """Store `record` in `folder` atomically, in place of any of the same target, label and shard."""
    document = {"format": FORMAT, "version": FORMAT_VERSION, "environment": None} | encode(record)
    results = b",\n".join(map(_line, document.pop("results", ())))
    # A line for each case, so that grep and diff work; and last, so that a running suite can append.
    data = json.dumps(document)[:-1].encode() + _RESULTS + results + _END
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
        file.seek(-len(_END) - 1, os.SEEK_END)
        separator = b"" if file.read(1) == b"\n" else b",\n"
        end = file.tell()
        pending = separator + _line(encode(result)) + _END
        try:
            while pending:
                pending = pending[file.write(pending) :]
        except OSError:
            file.seek(end)
            file.write(_END)
            file.truncate()
            raise


def _line(result: dict[str, Any]) -> bytes:
    return json.dumps(result, separators=(",", ":")).encode()


def is_record(path: Path) -> bool:
    """Whether the file opens as every record that chol writes does."""
    try:
        with _open(path) as file:
            return file.read(len(_START)) == _START
    except (OSError, EOFError, lzma.LZMAError):
        return False


def _open(path: Path) -> BufferedIOBase:
    return lzma.open(path) if path.suffix == ".xz" else path.open("rb")


def read(path: Path) -> Record:
    """The record in `path`. Raises `InputError` if it is damaged, or newer than this release can read."""
    document = _load(path)
    if not isinstance(document, dict) or document.pop("format", None) != FORMAT:
        raise _NotARecordError(f"{path} is not a record. `chol-conformance run -o DIR` writes records.")
    version = document.pop("version", None)
    if type(version) is not int or version < 1:
        raise _damaged(path, "it has no format version")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has record format {version}, and this chol reads formats up to {FORMAT_VERSION}. "
            "Upgrade chol to the release that wrote it."
        )
    try:
        record: Record = decoder(Record)(document)
    except DecodeError as error:
        raise _damaged(path, str(error)) from None
    if problem := _contradiction(record):
        raise _damaged(path, problem)
    if not record.complete:  # a killed run leaves its results in the order in which they finished
        record = replace(record, results=tuple(sorted(record.results, key=lambda result: result.case.id)))
    return replace(record, source=path)


def read_all(paths: Iterable[Path]) -> list[Record]:
    """The records in the given files and under the given folders, in that order, with shards merged."""
    found: dict[Path, Record] = {}
    for path in paths:
        for record in _read_folder(path) if path.is_dir() else [read(path)]:
            found.setdefault((record.source or path).resolve(), record)
    return merge_all(found.values())


def _read_folder(folder: Path) -> list[Record]:
    records = []
    for path in sorted(folder.rglob("*.json*")):
        hidden = path.name.startswith(".") or (
            path.parent != folder and path.parent.name.startswith(SET_ASIDE)
        )
        if path.name.endswith(_SUFFIXES) and not hidden and not path.is_dir():
            try:
                records.append(read(path))
            except _NotARecordError as error:
                if _mentions_results(path):
                    raise _damaged(path, "it has results but does not name the record format") from error
    if not records:
        raise InputError(f"{folder} holds no records. `chol-conformance run -o DIR` writes them.")
    return records


def _mentions_results(path: Path) -> bool:
    document = _load(path)
    return isinstance(document, dict) and {"chol_version", "target", "results"} <= document.keys()


def _load(path: Path) -> Any:
    try:
        with _open(path) as file:
            data = file.read(_MAX_BYTES + 1)
    except EOFError:
        raise _damaged(path, "it is truncated") from None
    except lzma.LZMAError:
        raise _damaged(path, "it is not sound xz data") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > _MAX_BYTES:
        raise InputError(f"{path} holds over {_MAX_BYTES >> 20} MiB, which is too large for a record.")
    try:
        return json.loads(_whole_lines(data))
    except json.JSONDecodeError as error:
        if not data.strip():
            raise _damaged(path, "it is empty") from None
        if error.pos and (error.pos >= len(error.doc.rstrip()) or not error.doc.rstrip().endswith("}")):
            raise _damaged(path, f"it is truncated at line {error.lineno}") from None
        raise _damaged(path, f"it is not JSON at line {error.lineno}, column {error.colno}") from None
    except (ValueError, RecursionError):
        raise _damaged(path, "it is not JSON") from None


def _whole_lines(data: bytes) -> bytes:
    """An incomplete record less its last line, if that is being appended or was cut short by a kill."""
    head, found, body = data.partition(_RESULTS)
    if not found or b'"complete": false' not in head:
        return data
    # A reader may see the old ending, and then a part of what took its place.
    *lines, last = body.partition(_END)[0].split(b",\n")
    with suppress(ValueError, RecursionError):
        lines.append(last[: json.JSONDecoder().raw_decode(last.decode())[1]])
    return head + found + b",\n".join(lines) + _END


def _contradiction(record: Record) -> str | None:
    """What is wrong with a record whose every field has the right type."""
    if record.shard and not 1 <= record.shard[0] <= record.shard[1] <= 100_000:
        return "there is no shard {} of {}".format(*record.shard)
    for case, count in Counter(result.case for result in record.results).most_common(1):
        if count > 1:
            return f"it holds {count} results for {case.id}"
    for timing in record.timings:
        if not timing.seconds or not all(0 < seconds < float("inf") for seconds in timing.seconds):
            return "a timing is not a list of positive durations"
    return None


def _damaged(path: Path, problem: str) -> InputError:
    return InputError(f"{path} is damaged: {problem}. Copy it again, or repeat the run that wrote it.")
