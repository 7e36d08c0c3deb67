"""Records as files: `.json`, or the same text compressed as `.json.xz`."""

from __future__ import annotations

import hashlib
import json
import lzma
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from chol.atomic import replacing
from chol.errors import InputError
from chol_conformance.records.codec import DecodeError, decoder, encode
from chol_conformance.records.record import Record
from chol_conformance.records.shards import merge_all

FORMAT = "chol-conformance-record"
FORMAT_VERSION = 1
SCHEMA = Path(__file__).with_name("record.schema.json")
BASELINES = Path(__file__).parents[1] / "baselines"

_SUFFIXES = (".json", ".json.xz")
_MAX_BYTES = 256 << 20  # about a hundred full records; a small compressed file must not exhaust memory


class _NotARecordError(InputError):
    """Sound JSON of some other kind."""


def file_name(record: Record) -> str:
    """A name that is safe on every file system, and differs between targets, labels and shards."""
    parts = [_slug(record.target)]
    if record.label:
        parts.append(_slug(record.label))
    if record.timings and not record.results:
        parts.append("timings")
    if record.shard:
        parts.append("shard{}of{}".format(*record.shard))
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
    results = ",\n".join(json.dumps(result, separators=(",", ":")) for result in document.pop("results", ()))
    # A line for each case, so that grep and diff work; and last, so that a running suite can append.
    data = f'{json.dumps(document)[:-1]},\n"results": [\n{results}\n]}}\n'.encode()
    plain = folder / file_name(record)
    packed = plain.with_name(plain.name + ".xz")
    path, twin = (packed, plain) if compress else (plain, packed)
    folder.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(lzma.compress(data, preset=6 | lzma.PRESET_EXTREME) if compress else data)
    twin.unlink(missing_ok=True)
    return path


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
        if path.name.endswith(_SUFFIXES) and not path.name.startswith(".") and not path.is_dir():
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
        with lzma.open(path) if path.suffix == ".xz" else path.open("rb") as file:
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
        return json.loads(data)
    except json.JSONDecodeError as error:
        if not data.strip():
            raise _damaged(path, "it is empty") from None
        if error.pos and (error.pos >= len(error.doc.rstrip()) or not error.doc.rstrip().endswith("}")):
            raise _damaged(path, f"it is truncated at line {error.lineno}") from None
        raise _damaged(path, f"it is not JSON at line {error.lineno}, column {error.colno}") from None
    except (ValueError, RecursionError):
        raise _damaged(path, "it is not JSON") from None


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
