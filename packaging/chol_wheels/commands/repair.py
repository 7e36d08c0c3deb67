"""Repair a Linux wheel so that it takes NVIDIA's libraries from NVIDIA's wheels.

Runs auditwheel with those libraries left out, gives each binary an $ORIGIN RPATH that reaches them, removes
build-machine paths, adds the requirements with the floors that its symbols need, and rewrites RECORD. The
input is never changed.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from pathlib import Path

from chol.cuda import pins
from chol_wheels import beside, findings
from chol_wheels.repair import Repair, repair


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("wheel", type=Path, metavar="WHEEL", help="the wheel as built")
    parser.add_argument(
        "--cuda", type=int, choices=list(pins.table()), required=True, help="the major version"
    )
    parser.add_argument(
        "-w",
        "--wheel-dir",
        type=Path,
        default=Path("wheelhouse"),
        metavar="DIR",
        help="where to write the repaired wheel (default: %(default)s)",
    )
    parser.add_argument("--plat", metavar="TAG", help="auditwheel's target platform tag")
    parser.add_argument("--only-plat", action="store_true", help="give the wheel that tag and no wider one")
    parser.add_argument(
        "--exclude", action="append", default=[], metavar="GLOB", help="a further library to leave out"
    )
    style = parser.add_mutually_exclusive_group()
    style.add_argument("--keep-requirements", action="store_true", help="leave the requirements as they are")
    style.add_argument(
        "--bounds", action="store_true", help="bound each of NVIDIA's wheels, and leave cuda-toolkit free"
    )
    beside.add_option(parser)
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")


def execute(args: argparse.Namespace) -> int:
    options = [f"--exclude={pattern}" for pattern in args.exclude]
    options += [f"--plat={args.plat}"] if args.plat else []
    options += ["--only-plat"] if args.only_plat else []
    report = repair(
        args.wheel,
        pins.for_major(args.cuda),
        args.wheel_dir,
        auditwheel_options=options,
        keep_requirements=args.keep_requirements,
        bounds=args.bounds,
        beside=args.beside,
    )
    findings.show(report, _lines(report), as_json=args.json)
    return findings.exit_code(report.findings)


def _lines(report: Repair) -> Iterator[str]:
    for change in report.changes:
        yield change.binary
        yield f"  RPATH    {':'.join(change.rpath) or '(none)'}"
        if change.removed_paths:
            yield f"  removed  {':'.join(change.removed_paths)}"
        if change.added_libraries:
            yield f"  linked   {', '.join(change.added_libraries)}"
    yield from (f"copied in {member}" for member in report.copied_in)
    yield from (f"required {requirement}" for requirement in report.added_requirements)
    yield from (
        f"required {new} in place of {old}, a retired name" for old, new in report.replaced_requirements
    )
    if not report.beside and any(each.startswith(pins.TOOLKIT) for each in report.added_requirements):
        yield f"  {pins.CAUTION}"
    for coexistence in report.beside:
        yield from coexistence.lines()
    yield from findings.describe(report.findings)
    yield f"wrote {report.wheel}"
