"""Telling chol's output from a user's own file of the same name."""

from __future__ import annotations

import re
from collections.abc import Collection
from pathlib import Path

from chol_conformance import signature
from chol_conformance.records.storage import is_record
from chol_conformance.run.ledger import checksum

# What each kind of output holds. Release 0.1.0 signed none, and kept no checksums.
_MARKS = {
    ".html": rb"<footer>Recorded by chol-conformance ",
    ".md": rb"\. Recorded by chol-conformance [^\n]*\.\n\Z",
    ".xml": rb'<testsuites name="chol-conformance" ',
    ".txt": rb"\A[^\n]*chol \d[^\n]*\n\n[^\n]*median ms per call",
}
_UNSIGNED_SCRIPT = b"# Reproduces a fault in a Cholesky implementation, "


def is_untouched_output(path: Path, checksums: Collection[str | None]) -> bool:
    """Whether chol wrote all that `path` holds. `checksums` are what the ledgers say of it.

    With neither a signature nor a checksum, as while a write is under way, its marks decide.
    """
    if not path.is_file():
        return False
    is_report = path.suffix in (".html", ".md")
    if is_report and (intact := signature.verify(path.read_bytes(), signature.MARKUP)) is not None:
        return intact
    if any(checksums) and checksum(path) in checksums:
        return True
    return (not checksums or None in checksums) and _bears_mark(path)


def is_untouched_script(path: Path) -> bool:
    content = path.read_bytes() if path.is_file() else b""
    intact = signature.verify(content, signature.PYTHON)
    return content.startswith(_UNSIGNED_SCRIPT) if intact is None else intact


def _bears_mark(path: Path) -> bool:
    if path.suffix == ".png":
        tables = path.with_suffix(".txt")
        return tables.is_file() and _bears_mark(tables) and b"Matplotlib" in path.read_bytes()
    if path.suffix in _MARKS:
        return re.search(_MARKS[path.suffix], path.read_bytes()) is not None
    return is_record(path)
