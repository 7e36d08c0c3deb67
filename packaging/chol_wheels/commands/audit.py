"""Check that a wheel, or wheels that install together, will find the NVIDIA libraries that they link or open.

An error means that it will not install or load, and exits 1. None of the wheels' code is run
without --load.
"""

from __future__ import annotations

import argparse
import ast
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from chol.errors import ExitCode, InputError, NothingRanError
from chol_wheels import audit, beside, edges, family, findings
from chol_wheels.edges import Edge, Proposal, Survey
from chol_wheels.family import Family
from chol_wheels.findings import Finding, Kind, Severity, Verdict
from chol_wheels.gpu import code
from chol_wheels.index import Index
from chol_wheels.trial import environment, run


@dataclass(frozen=True, slots=True)
class _Report:
    wheels: list[str]
    binaries: int
    requirements: list[str]
    edges: tuple[Edge, ...]
    proposal: Proposal | None
    findings: tuple[Finding, ...]
    verdict: Verdict
    static_verdict: Verdict
    platform: str
    examined: audit.Examined
    releases: dict[str, list[str]]
    gpu_code: code.Summary | None
    beside: beside.Coexistence | None
    load: run.Trial | None


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("wheels", type=Path, nargs="+", metavar="WHEEL", help="wheels that install together")
    parser.add_argument(
        "--range",
        action="store_true",
        help="also check every combination of NVIDIA's wheels that the requirements admit",
    )
    parser.add_argument(
        "--load",
        action="store_true",
        help="also install the wheels at the oldest and newest that they admit, and load them. "
        "This RUNS THEIR CODE, with no sandbox. It needs no GPU",
    )
    parser.add_argument(
        "--setup",
        default="",
        metavar="CODE",
        help="with --load, Python that users must run first, such as 'import mine; mine.preload()'",
    )
    parser.add_argument(
        "--extra", action="append", default=[], metavar="NAME", help="an extra to take as installed"
    )
    parser.add_argument(
        "--allow",
        action="append",
        default=[],
        metavar="GLOB",
        help="a library that something else provides, such as 'libtorch*.so'",
    )
    beside.add_option(parser)
    parser.add_argument("--strict", action="store_true", help="exit 1 for a warning too")
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")


def execute(args: argparse.Namespace) -> int:
    _check_setup(args)
    with tempfile.TemporaryDirectory(prefix="chol-audit-") as name:
        members = family.gather(args.wheels, Path(name, "wheels"), args.extra)
        _check_platform(members, args)
        report, survey = _examine(members, Path(name), args)
    findings.show(report, _lines(report, survey, strict=args.strict), as_json=args.json)
    if report.verdict is Verdict.FAILED or (args.strict and report.findings):
        return ExitCode.FINDING
    if args.range and not report.edges:
        raise NothingRanError(
            "--range had nothing to check: the wheels do not themselves require a library of the pins table "
            "that they link or open. Name the extra that does with --extra, or leave --range out."
        )
    return ExitCode.OK


def _check_setup(args: argparse.Namespace) -> None:
    if args.setup and not args.load:
        raise InputError("--setup is code for --load to run; pass --load too")
    try:
        ast.parse(args.setup)
    except (SyntaxError, ValueError) as error:
        raise InputError(f"--setup takes Python code, and {args.setup!r} is not: {error}") from None


def _check_platform(members: Family, args: argparse.Namespace) -> None:
    if members.windows and (args.range or args.beside):
        raise InputError("--range and --beside know Linux's wheels only; audit a Windows wheel without them")
    if args.load:
        environment.check_runnable(members)


def _examine(members: Family, folder: Path, args: argparse.Namespace) -> tuple[_Report, Survey]:
    python = next((wheel.python_version for wheel in members.wheels if wheel.python_version), None)
    index = Index(members.machine, folder / "index", _progress, python, members.windows)

    def resolve(requirements: Sequence[str], oldest: bool) -> dict[str, str] | None:
        return index.resolve(requirements, lowest=oldest)

    reading = audit.read(members, args.allow, resolve)
    if not members.binaries and not reading.examined.libraries and not reading.findings:
        raise NothingRanError("there is no binary to audit. Name the wheel that holds the binaries too.")
    judged, found, survey = reading.trace.family, list(reading.findings), Survey()
    gpu_code = code.read(binary.file for binary in judged.binaries.values()).summary()
    errors = {each.kind for each in found if each.severity is Severity.ERROR}
    if not members.windows and not errors & {Kind.MIXED_MAJORS, Kind.UNSATISFIABLE}:
        survey = edges.survey(judged, index) if args.range else Survey(findings=tuple(edges.floors(judged)))
    coexistence = beside.examine(judged, args.beside, index) if args.beside else None
    found += [*survey.findings, *(coexistence.findings if coexistence else ())]
    static_verdict, trial = findings.verdict(found), None
    if args.load:
        trial = run.attempt(
            reading.trace,
            folder / "trial",
            _progress,
            allowed=args.allow,
            beside=args.beside,
            setup=args.setup,
        )
        found = [*(each for each in found if not each.uncertain), *trial.findings]
    verdict, unranged = findings.verdict(found), args.range and not survey.edges
    report = _Report(
        wheels=[wheel.path.name for wheel in members.wheels],
        binaries=len(members.binaries),
        requirements=[str(requirement) for requirement in members.requirements],
        edges=survey.edges,
        proposal=survey.proposal,
        findings=findings.ordered(found),
        verdict=Verdict.CANNOT_TELL if unranged and verdict is Verdict.PASSED else verdict,
        static_verdict=static_verdict,
        platform="windows" if members.windows else "linux",
        examined=reading.examined,
        releases=survey.releases,
        gpu_code=gpu_code,
        beside=coexistence,
        load=trial,
    )
    return report, survey


def _progress(step: str) -> None:
    print(f"{step}...", file=sys.stderr, flush=True)


def _lines(report: _Report, survey: Survey, *, strict: bool) -> Iterator[str]:
    yield from report.wheels
    yield f"NVIDIA requirements: {', '.join(report.requirements) or 'none'}"
    yield from survey.lines()
    yield from report.examined.lines()
    if report.gpu_code:
        yield f"GPU code: {report.gpu_code}"
    if report.platform == "windows":
        yield "Nothing has run on Windows: this follows its documented DLL search, and compares no symbols."
    for part in (report.beside, report.load):
        yield from part.lines() if part else ()
    yield ""
    yield from findings.describe(report.findings)
    binaries = "1 binary" if report.binaries == 1 else f"{report.binaries} binaries"
    settle = any(each.uncertain for each in report.findings) and report.verdict is not Verdict.FAILED
    settle = settle and not report.load and report.platform == "linux"
    hint = " --load tries it with the real loader, and runs the wheels' code." * settle
    verdict = "Failed, with --strict" if strict and report.findings else report.verdict.capitalize()
    yield f"{verdict}: {findings.tally(report.findings)} in {binaries}.{hint}"
