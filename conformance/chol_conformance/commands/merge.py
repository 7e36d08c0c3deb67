"""Merge the shards of runs into whole records, and optionally compress them."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from chol.errors import ExitCode, InputError
from chol.text import printable
from chol_conformance import records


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
    for record in merged.values():
        print(printable(str(records.write(record, args.output, compress=args.compress))))
    incomplete = [record for record in merged.values() if not record.complete]
    for record in incomplete:
        print(printable(f"incomplete: {records.file_name(record)}: {record.gap}"), file=sys.stderr)
    return ExitCode.ENVIRONMENT if incomplete else ExitCode.OK
