"""Check that a wheel, or wheels that install together, will find the NVIDIA libraries that they link.

None of the wheels' code is run. Exits 1 if there is an error.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from chol.errors import NothingRanError
from chol_wheels import audit, edges, family, findings
from chol_wheels.edges import Edge, Proposal
from chol_wheels.findings import Finding, Kind
from chol_wheels.index import Index


@dataclass(frozen=True, slots=True)
class _Report:
    wheels: list[str]
    binaries: int
    requirements: list[str]
    edges: tuple[Edge, ...]
    proposal: Proposal | None
    findings: tuple[Finding, ...]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("wheels", type=Path, nargs="+", metavar="WHEEL", help="wheels that install together")
    parser.add_argument(
        "--range",
        action="store_true",
        help="also compare symbols at the edges of what the requirements admit; downloads NVIDIA's wheels",
    )
    parser.add_argument(
        "--extra", action="append", default=[], metavar="NAME", help="an extra to take as installed"
    )
    parser.add_argument(
        "--allow",
        action="append",
        default=[],
        metavar="GLOB",
        help="a library that something else loads first, such as 'libtorch*.so'",
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")


def execute(args: argparse.Namespace) -> int:
    with tempfile.TemporaryDirectory(prefix="chol-audit-") as name:
        members = family.gather(args.wheels, Path(name, "wheels"), args.extra)
        if not members.binaries:
            raise NothingRanError(
                "there is no Linux binary to audit. Name the wheel that holds the binaries too."
            )
        found = audit.check(members, args.allow)
        survey = edges.Survey()
        if args.range and not {Kind.MIXED_MAJORS, Kind.UNSATISFIABLE} & {each.kind for each in found}:
            survey = edges.survey(members, Index(members.machine, Path(name, "index"), _progress))
    report = _Report(
        wheels=[wheel.path.name for wheel in members.wheels],
        binaries=len(members.binaries),
        requirements=[str(requirement) for requirement in members.requirements],
        edges=survey.edges,
        proposal=survey.proposal,
        findings=findings.ordered([*found, *survey.findings]),
    )
    findings.show(report, _lines(report, ranged=args.range), as_json=args.json)
    return findings.exit_code(report.findings)


def _progress(step: str) -> None:
    print(f"{step}...", file=sys.stderr, flush=True)


def _lines(report: _Report, *, ranged: bool) -> Iterator[str]:
    yield from report.wheels
    yield f"NVIDIA requirements: {', '.join(report.requirements) or 'none'}"
    for edge in report.edges:
        # The first edge is the newest of everything; the others are told by how they differ from it.
        pairs = [
            pair
            for pair in edge.versions.items()
            if edge is report.edges[0] or pair not in report.edges[0].versions.items()
        ]
        versions = " ".join(f"{name}=={version}" for name, version in pairs)
        yield f"  {'BREAKS' if edge.breaks else 'holds '}  {edge.name}: {versions}"
    if ranged and not report.edges and all(each.kind is not Kind.UNSATISFIABLE for each in report.findings):
        yield "  no edges were checked: that takes requirements, of one major version, for a linked library"
    yield ""
    yield from findings.describe(report.findings)
    verdict = "Failed" if findings.exit_code(report.findings) else "Passed"
    binaries = "1 binary" if report.binaries == 1 else f"{report.binaries} binaries"
    yield f"{verdict}: {findings.tally(report.findings)} in {binaries}."
