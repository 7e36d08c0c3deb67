"""Print the requirements, auditwheel excludes, RPATH and DLL folders for a CUDA major version."""

from __future__ import annotations

import argparse
import json
import shlex
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from chol.cuda import pins
from chol.errors import InputError
from chol_wheels import archive, beside, findings, linker
from chol_wheels.beside import Coexistence
from chol_wheels.findings import Finding
from chol_wheels.index import Index
from chol_wheels.symbols import bounds, gaps
from chol_wheels.symbols.bounds import Demand


@dataclass(frozen=True, slots=True)
class _Pins:
    cuda: int
    binary: str
    components: list[str]
    requirements: list[str]
    excludes: list[str]
    rpath: list[str]
    dll_folders: list[str]
    preload: list[str]
    beside: list[Coexistence]
    findings: tuple[Finding, ...]


_PLAIN: dict[str, Callable[[_Pins], list[str]]] = {
    "requirements": lambda report: report.requirements,
    "excludes": lambda report: report.excludes,
    "rpath": lambda report: [":".join(report.rpath)],
    "dll-folders": lambda report: report.dll_folders,
}


def configure(parser: argparse.ArgumentParser) -> None:
    components = list(pins.for_major(max(pins.table())).components)
    parser.add_argument(
        "--cuda", type=int, choices=list(pins.table()), required=True, help="the major version"
    )
    parser.add_argument(
        "--component",
        action="append",
        choices=[*components, "all"],
        help="a component that your binaries link; repeat for more (default: cusolver)",
    )
    parser.add_argument(
        "--binary",
        default="package/library.so",
        metavar="PATH",
        help="your binary's path in its wheel, which sets the RPATH's depth (default: %(default)s)",
    )
    parser.add_argument(
        "--bounds", action="store_true", help="bound each of NVIDIA's wheels, and leave cuda-toolkit free"
    )
    beside.add_option(parser)
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--only", choices=list(_PLAIN), help="print one list bare, for a script")
    output.add_argument("--json", action="store_true", help="print JSON instead of text")


def execute(args: argparse.Namespace) -> int:
    entry = pins.for_major(args.cuda)
    chosen = args.component or ["cusolver"]
    components = entry.closure(entry.components if "all" in chosen else chosen)
    names = [component.name for component in components]
    binary = PurePosixPath(args.binary)
    if binary.is_absolute() or ".." in binary.parts or not binary.name:
        raise InputError(f"--binary takes a path within the wheel, such as package/library.so, not {binary}")
    origin = archive.installed_path(str(binary))
    if not archive.in_site(origin):
        raise InputError(f"{binary} installs outside site-packages, out of $ORIGIN's reach. Move it in.")
    folders = dict.fromkeys(archive.installed_path(component.folder) for component in components)
    requirements, tried = _requirements(entry, components, args)
    report = _Pins(
        cuda=entry.major,
        binary=str(binary),
        components=names,
        requirements=requirements,
        excludes=[*(pattern for each in components for pattern in each.patterns), *entry.driver_libraries],
        rpath=[linker.relative_entry(folder, origin) for folder in folders],
        dll_folders=list(dict.fromkeys(each.dll_folder for each in components if each.dll_folder)),
        preload=[soname for component in components for soname in component.sonames],
        beside=tried,
        findings=tried[-1].findings if tried else (),
    )
    findings.show(report, _PLAIN[args.only](report) if args.only else _lines(report, args), as_json=args.json)
    if args.only == "requirements" or (args.only and args.beside):
        print(*_remarks(report), sep="\n", end="\n" * any(_remarks(report)), file=sys.stderr)
    return findings.exit_code(report.findings)


def _requirements(
    entry: pins.Pins, components: Sequence[pins.Component], args: argparse.Namespace
) -> tuple[list[str], list[Coexistence]]:
    """The requirements to print, and what each pin that was tried does beside other packages."""
    demand = Demand(entry, tuple(gaps.plain_uses(components)))
    requirements = entry.requirements(each.name for each in components)
    if args.bounds:
        requirements = bounds.component_pin(demand) or requirements
    if not args.beside:
        return requirements, []
    with tempfile.TemporaryDirectory(prefix="chol-pins-") as folder:
        index = Index(demand.machine, Path(folder), lambda step: None)
        tried = beside.choose(requirements, demand, args.beside, index, f"CUDA {entry.major}")
    return list(tried[-1].requirements), tried


def _remarks(report: _Pins) -> Iterator[str]:
    """What a user should know before taking the requirements."""
    for coexistence in report.beside:
        yield from coexistence.lines()
    yield from filter(None, findings.describe(report.findings))
    if any(each.startswith(pins.TOOLKIT) for each in report.requirements):
        yield from [] if report.beside else [pins.CAUTION]
    elif len(report.beside) > 1 or any(">=" in each for each in report.requirements):
        yield "Every combination of these loads. Build against the floors, or let `repair` raise them."


def _lines(report: _Pins, args: argparse.Namespace) -> Iterator[str]:
    rpath = ":".join(report.rpath)
    yield f"# CUDA {report.cuda}: {', '.join(report.components)}"
    yield from (f"# {line}" for line in _remarks(report))
    yield from ("", "# pyproject.toml", "dependencies = [")
    yield from (f'    "{requirement}",' for requirement in report.requirements)
    yield from ("]", "", "# cibuildwheel: this one line does all that follows for Linux")
    options = [f"--cuda {report.cuda}", *["--bounds"] * args.bounds]
    options += [f"--beside {shlex.quote(each)}" for each in args.beside]
    command = f"chol-wheels repair {{wheel}} {' '.join(options)} -w {{dest_dir}}"
    yield f"repair-wheel-command = {json.dumps(command)}"
    yield from ("", "# auditwheel repair")
    yield " ".join(f"--exclude {shlex.quote(pattern)}" for pattern in report.excludes)
    yield from ("", f"# RPATH of {report.binary}, for the linker or for patchelf")
    yield f"-Wl,--disable-new-dtags,-rpath,{shlex.quote(rpath)}"
    yield f"patchelf --force-rpath --set-rpath {shlex.quote(rpath)} {shlex.quote(report.binary)}"
    yield from ("", "# Link each of these directly, or preload them by absolute path in this order")
    yield " ".join(f"-l:{soname}" for soname in report.preload)
    yield from ("", "# Windows: folders below site-packages to pass to os.add_dll_directory")
    yield json.dumps(report.dll_folders)
