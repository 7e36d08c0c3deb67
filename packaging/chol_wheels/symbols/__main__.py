"""Add to the table of symbols every release on the package index that it lacks.

It needs pip. Each wheel is downloaded, read and deleted, and an interrupted run keeps what it had read.
"""

from __future__ import annotations

import argparse
import itertools
import json
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from packaging.utils import parse_wheel_filename
from packaging.version import Version

from chol.cuda import pins
from chol_wheels import nvidia, tools
from chol_wheels.symbols import reading, table

_MACHINES = ("x86_64", "aarch64")  # a release is read from the first of these that it has a wheel for


def main(argv: Sequence[str] | None = None) -> None:
    known = [pins.TOOLKIT, *(part.component.distribution for part in nvidia.parts())]
    parser = argparse.ArgumentParser(prog="python -m chol_wheels.symbols", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="DISTRIBUTION", help="default: all in the pins table")
    parser.add_argument("-o", "--output", type=Path, default=table.FILE, help="default: the shipped table")
    args = parser.parse_args(argv)
    if unknown := sorted(set(args.names) - set(known)):
        parser.error(f"{unknown[0]} is not in the pins table; choose from {', '.join(known)}")
    stored = table.read(args.output) if args.output.exists() else {}
    releases = [release for versions in stored.values() for release in versions.values()]
    offered = {name: _offered(name) for name in args.names or known}
    lacking = [
        [(name, version) for version in versions if version not in stored.get(name, ())]
        for name, versions in offered.items()
    ]
    # pip takes one version of each distribution at a time.
    for batch in itertools.zip_longest(*lacking):
        for machine in _MACHINES:
            wanted = {n: v for n, v in filter(None, batch) if offered[n][v][0] == machine}
            for wheel in _downloads(wanted, machine):
                name = parse_wheel_filename(wheel.name)[0]
                releases.append(_read(wheel, offered[name][wanted[name]]))
                print(f"read {releases[-1]}", flush=True)
        table.write(table.arrange(releases), args.output)
    print(f"{args.output} has {len(releases)} releases")


def _pip(*arguments: str, machine: str) -> str:
    names = ["manylinux1", "manylinux2010", "manylinux2014", *(f"manylinux_2_{n}" for n in range(5, 50))]
    platforms = [f"--platform={name}_{machine}" for name in names]
    done = tools.run([sys.executable, "-m", "pip", *arguments, "--only-binary=:all:", *platforms])
    if done.returncode:
        sys.exit(f"pip {' '.join(arguments)} failed:\n{done.stderr.strip()}")
    return done.stdout


def _offered(name: str) -> dict[str, list[str]]:
    """A distribution's versions, newest first, each with the machines that it has a wheel for."""
    machines: dict[str, list[str]] = {}
    for machine in _MACHINES:
        for version in json.loads(_pip("index", "versions", "--json", name, machine=machine))["versions"]:
            machines.setdefault(version, []).append(machine)
    return {version: machines[version] for version in sorted(machines, key=Version, reverse=True)}


def _downloads(versions: dict[str, str], machine: str) -> Iterator[Path]:
    if not versions:
        return
    with tempfile.TemporaryDirectory(prefix="chol-symbols-") as folder:
        exact = [f"{name}=={version}" for name, version in versions.items()]
        _pip(
            "download", "--quiet", "--no-deps", "--no-cache-dir", f"--dest={folder}", *exact, machine=machine
        )
        for wheel in sorted(Path(folder).glob("*.whl")):
            yield wheel
            wheel.unlink()


def _read(wheel: Path, machines: Sequence[str]) -> table.Release:
    with zipfile.ZipFile(wheel) as archive:

        def extract(member: str) -> Path:
            file = wheel.with_name("library")
            with archive.open(member) as source, file.open("wb") as copy:
                shutil.copyfileobj(source, copy, 1 << 20)
            return file

        metadata = next(name for name in archive.namelist() if name.endswith(".dist-info/METADATA"))
        return reading.release(archive.read(metadata), archive.namelist(), extract, machines)


if __name__ == "__main__":
    main()
