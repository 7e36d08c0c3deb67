"""Merge the shards of runs into whole records, and optionally compress them."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from chol.errors import ExitCode, InputError, UnavailableError
from chol.text import printable
from chol_conformance import records
from chol_conformance.records.storage import is_record
from chol_conformance.run.folder import Folder
from chol_conformance.run.lock import reserved


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="RECORD_OR_DIR", help="what to merge")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="where to write")
    parser.add_argument("--compress", action="store_true", help="write .json.xz")


def execute(args: argparse.Namespace) -> int:
    merged: dict[str, records.Record] = {}
    for record in records.read_all(args.paths):
        first = merged.setdefault(records.file_name(record), record)
        if first is not record:
            raise InputError(
                f"{first.source} and {record.source} have the same target and label but are not shards "
                "of one run, so one would overwrite the other. Merge each run into a folder of its own."
            )
    with reserved(args.output):
        for name, record in merged.items():
            _check(args.output / name, record, compress=args.compress)
        written = [records.write(record, args.output, compress=args.compress) for record in merged.values()]
    print(*(printable(str(path)) for path in written), sep="\n")
    incomplete = [record for record in merged.values() if not record.complete]
    for record in incomplete:
        print(printable(f"incomplete: {records.file_name(record)}: {record.gap}"), file=sys.stderr)
    return ExitCode.ENVIRONMENT if incomplete else ExitCode.OK


def _check(plain: Path, record: records.Record, *, compress: bool) -> None:
    """`record` may replace its own source, or what an earlier merge wrote if that is no fuller."""
    packed = plain.with_name(f"{plain.name}.xz")
    written, twin = (packed, plain) if compress else (plain, packed)
    for path in [written, twin] if is_record(twin) else [written]:
        if record.source and path.resolve() == record.source.resolve():
            continue
        Folder(plain.parent, command="merge").check([path.name])
        if record.gap and path.exists() and len(records.read(path).results) > len(record.results):
            raise UnavailableError(
                f"{path} holds more cases than the record that would replace it ({record.gap}). "
                "Add what is lacking, or name another folder with -o."
            )
