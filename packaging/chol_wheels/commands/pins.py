"""Print the requirements, auditwheel excludes, RPATH and DLL folders for a CUDA major version."""

from __future__ import annotations

import argparse
import json
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath

from chol.cuda import pins
from chol.errors import ExitCode, InputError
from chol_wheels import archive, findings, linker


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
    report = _Pins(
        cuda=entry.major,
        binary=str(binary),
        components=names,
        requirements=entry.requirements(names),
        excludes=[*(pattern for each in components for pattern in each.patterns), *entry.driver_libraries],
        rpath=[linker.relative_entry(folder, origin) for folder in folders],
        dll_folders=list(dict.fromkeys(each.dll_folder for each in components if each.dll_folder)),
        preload=[soname for component in components for soname in component.sonames],
    )
    findings.show(report, _PLAIN[args.only](report) if args.only else _lines(report), as_json=args.json)
    return ExitCode.OK


def _lines(report: _Pins) -> Iterator[str]:
    rpath = ":".join(report.rpath)
    yield f"# CUDA {report.cuda}: {', '.join(report.components)}"
    yield from ("", "# pyproject.toml", "dependencies = [")
    yield from (f'    "{requirement}",' for requirement in report.requirements)
    yield from ("]", "", "# cibuildwheel: this one line does all that follows for Linux")
    yield f'repair-wheel-command = "chol-wheels repair {{wheel}} --cuda {report.cuda} -w {{dest_dir}}"'
    yield from ("", "# auditwheel repair")
    yield " ".join(f"--exclude {shlex.quote(pattern)}" for pattern in report.excludes)
    yield from ("", f"# RPATH of {report.binary}, for the linker or for patchelf")
    yield f"-Wl,--disable-new-dtags,-rpath,{shlex.quote(rpath)}"
    yield f"patchelf --force-rpath --set-rpath {shlex.quote(rpath)} {shlex.quote(report.binary)}"
    yield from ("", "# Link each of these directly, or preload them by absolute path in this order")
    yield " ".join(f"-l:{soname}" for soname in report.preload)
    yield from ("", "# Windows: folders below site-packages to pass to os.add_dll_directory")
    yield json.dumps(report.dll_folders)
