"""The names of the files that hold records."""

from __future__ import annotations

import hashlib
import re

from chol_conformance.records.record import Record


def file_name(record: Record) -> str:
    """A name that is safe on every file system, and differs between targets, labels and shards."""
    return _name(record.target, record.label, bool(record.timings) and not record.results, record.shard)


def timings_file_name(target: str, label: str) -> str:
    return _name(target, label, True, None)


def _name(target: str, label: str, only_timings: bool, shard: tuple[int, int] | None) -> str:
    parts = [slug(target)]
    if label:
        parts.append(slug(label))
    if only_timings:
        parts.append("timings")
    if shard:
        parts.append("shard{}of{}".format(*shard))
    return "_".join(parts) + ".json"


def slug(text: str) -> str:
    """`text` itself if it is plain; or else its readable part and a hash, which keeps unlike texts apart."""
    plain = re.sub(r"[^a-z0-9.]+", "-", text.lower())[-60:].strip("-.")
    if plain == text.replace("CUDA ", "cuda-"):
        return plain
    return f"{plain}-{hashlib.sha256(text.encode(errors='backslashreplace')).hexdigest()[:6]}".lstrip("-")
