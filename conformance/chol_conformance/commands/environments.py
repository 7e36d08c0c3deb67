"""List or remove the environments that `matrix` and `bisect` keep, or download a wheelhouse."""

from __future__ import annotations

import argparse
from pathlib import Path

from rich.console import Console
from rich.filesize import decimal
from rich.table import Table
from rich.text import Text

from chol.errors import ExitCode, InputError, UnavailableError
from chol.text import printable
from chol_conformance.commands import axes
from chol_conformance.environments import cache
from chol_conformance.environments.installer import Installer
from chol_conformance.run.watch import say, waiting
from chol_wheels import releases


def configure(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(action=_list)
    actions = parser.add_subparsers(metavar="ACTION")
    actions.add_parser("list", help="show what is kept, and its size (the default)")

    remove = actions.add_parser("remove", help="remove environments")
    remove.set_defaults(action=_remove)
    remove.add_argument("names", nargs="*", metavar="NAME", help="a name or label from the list")
    remove.add_argument("--all", action="store_true", help="remove them all")

    download = actions.add_parser("download", help="fill a wheelhouse, for a host with no network")
    download.set_defaults(action=_download)
    download.add_argument("wheelhouse", type=Path, metavar="DIR")
    axes.add_installed(download)
    download.add_argument("--python-version", metavar="X.Y", help="of the other host, if it differs")
    download.add_argument("--python-platform", metavar="NAME", help="likewise, as in aarch64-manylinux_2_28")


def execute(args: argparse.Namespace) -> int:
    return int(args.action(args, Console()))


def _list(args: argparse.Namespace, console: Console) -> ExitCode:
    entries = cache.entries()
    table = Table("Name", "Label", "Size", box=None, pad_edge=False)
    for entry in entries:
        table.add_row(Text(printable(entry.path.name)), Text(printable(entry.label)), decimal(entry.size()))
    if entries:
        console.print(table)
    say(console, f"{'These' if entries else 'No environments'} are kept in {cache.root()}")
    return ExitCode.OK


def _remove(args: argparse.Namespace, console: Console) -> ExitCode:
    if args.all == bool(args.names):
        raise InputError("name the environments to remove, or else give --all.")
    entries = cache.entries()
    known = {name for entry in entries for name in (entry.path.name, entry.label)}
    if unknown := [name for name in args.names if name not in known]:
        raise InputError(
            f"there is no environment {unknown[0]!r}. `chol-conformance environments` lists them."
        )
    for entry in entries:
        if args.all or entry.path.name in args.names or entry.label in args.names:
            entry.remove()
            say(console, f"Removed {entry.label}")
    if args.all:
        cache.remove_drafts()
    return ExitCode.OK


def _download(args: argparse.Namespace, console: Console) -> ExitCode:
    wanted = {cuda.label: releases.requirements(cuda.release) for cuda in axes.cudas(args) if cuda.release}
    wanted |= {python.label: list(python.requirements) for python in axes.pythons(args)}
    if not wanted:
        raise InputError("name what to download, with the --cuda and --with options that `matrix` will get.")
    host = {"--python-version": args.python_version, "--python-platform": args.python_platform}
    host_options = [f"{flag}={value}" for flag, value in host.items() if value]
    args.wheelhouse.mkdir(parents=True, exist_ok=True)
    code = ExitCode.OK
    for label, requirements in wanted.items():
        try:
            with waiting(f"Downloading {label}"):
                wheels = list(Installer().download(requirements, args.wheelhouse, *host_options))
        except UnavailableError as error:
            say(console, f"{label}: {error}", "red")
            code = ExitCode.ENVIRONMENT
        else:
            say(console, f"{label}: {len(wheels)} wheels, {decimal(sum(w.stat().st_size for w in wheels))}")
    return code
